"""200 sessions on machines that lose sight of each other. Each machine is a network namespace on one private switch.

A cut gives each side a wrong hardware address for the other, so packets vanish and nothing is reset. It needs root.
The last line that it prints has the counts.
"""

import ctypes
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

from servers import PASSWORD, Postgres, Temporal, Worker
from storm import (
    AUDIT,
    Team,
    handover,
    has_failed,
    hosts,
    submit_all,
    tally,
    until_drained,
)
from support import Provider, wait_until

LIBC, CLONE_NEWNET = ctypes.CDLL(None, use_errno=True), 0x40000000


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def new_namespace():
    """Moves this thread into one."""
    assert LIBC.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
    ip("link set lo up")
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def enter(namespace):
    assert LIBC.setns(namespace, CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())


class Switch:
    """This script lives here, where it sees every machine and nothing else."""

    def __init__(self):
        self.namespace, self.machines = new_namespace(), 0
        for command in "link add switch type bridge", "address add 10.0.0.254/24 dev switch", "link set switch up":
            ip(command)


class Machine:
    def __init__(self, switch):
        switch.machines += 1
        self.switch, self.address, port = switch, f"10.0.0.{switch.machines}", f"port{switch.machines}"
        self.namespace = new_namespace()
        enter(switch.namespace)
        ip(f"link add {port} type veth peer name wire netns /proc/{os.getpid()}/fd/{self.namespace}")
        ip(f"link set {port} master switch up")
        with self.inside():
            ip(f"address add {self.address}/24 dev wire")
            ip("link set wire up")

    @contextmanager
    def inside(self):
        enter(self.namespace)
        try:
            yield
        finally:
            enter(self.switch.namespace)

    @contextmanager
    def cut_from(self, *others):
        ends = [end for other in others for end in ((self, other), (other, self))]
        for near, far in ends:
            with near.inside():
                ip(f"neighbour replace {far.address} lladdr 02:00:00:00:00:00 nud permanent dev wire")
        yield
        for near, far in ends:
            with near.inside():
                ip(f"neighbour delete {far.address} dev wire")


def trial(stack):
    switch, team, seconds = Switch(), Team(), {}
    stack.callback(team.released.set)
    at = {name: Machine(switch) for name in ("primary", "standby", "temporal", "a", "b", "c")}
    with at["primary"].inside():
        primary = Postgres(stack, at["primary"].address)
    with at["standby"].inside():
        standby = Postgres(stack, at["standby"].address, standby_of=primary)
    with at["temporal"].inside():
        temporal = Temporal(stack, at["temporal"].address)
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
    primary.sql("SELECT pg_reload_conf()")
    wait_until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync\n")

    both = primary.journal("storm").replace("/postgres?", f",{standby.host}:{standby.port}/postgres?sslmode=disable&")
    flags, workers = ["--journal", both, "--temporal", temporal.address, "--queue", "storm"], {}
    for name in "abc":
        with at[name].inside():
            workers[name] = Worker(name, flags, Provider(team).flags, stack.callback)
    stack.push(lambda failure, *_: failure and print(*(it.log()[-1500:] for it in workers.values()), file=sys.stderr))
    primary.sql(AUDIT)
    submit_all(primary, flags)

    for name, lost in ("a", ["primary", "standby"]), ("b", ["temporal"]), ("c", ["primary", "standby", "temporal"]):
        with at[name].cut_from(*(at[it] for it in lost)):
            times = handover(primary, workers[name])
        seconds[f"without_{'_'.join(it for it in lost if it != 'standby')}"] = {
            "moved": len(times),
            "median_s": round(statistics.median(times), 1),
            "max_s": round(max(times), 1),
        }
        print(f"{name} was cut from {', '.join(lost)}", file=sys.stderr)
    assert "a" in hosts(primary).values(), "a worker that had lost the journal took no work when it came back"

    with at["primary"].cut_from(*(machine for name, machine in at.items() if name != "primary")):
        standby.sql("SELECT pg_promote()")
        promoted = time.time()
        resumed = wait_until(
            lambda: time.sleep(1) or standby.sql(f"SELECT min(at) FROM storm.writes WHERE at > {promoted}").strip(), 180
        )
        team.released.set()
        until_drained(temporal)

    assert all(PASSWORD not in worker.log() and worker.process.poll() is None for worker in workers.values())
    return {
        **tally(standby, team.calls),
        **seconds,
        "first_write_after_promotion_s": round(float(resumed) - promoted, 1),
    }


signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
with ExitStack() as cleanup:
    counts = trial(cleanup)
print(json.dumps(counts))
sys.exit(has_failed(counts))
