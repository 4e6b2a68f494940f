"""Starts the servers, runs the cluster's tests on them, and then 200 sessions through three faults.

Usage: failover.py [library] [commands] [storm]. The last line that it prints has the storm's counts.
"""
import json
import os
import signal
import statistics
import subprocess
import sys
import time
import unittest
from contextlib import ExitStack

from cluster_cases import Commands
from servers import PASSWORD, Postgres, Temporal, Worker
from storm import AUDIT, HEARTBEAT_TIMEOUT, Team, handover, has_failed, submit_all, tally, until_drained
from support import Provider, wait_until


def storm(stack, postgres, temporal):
    team = Team()
    provider = Provider(team)
    stack.callback(team.released.set)
    flags = ["--journal", postgres.journal("storm"), "--temporal", temporal.address, "--queue", "storm"]
    killed, frozen, survivor = (Worker(name, flags, provider.flags, stack.callback) for name in ("killed", "frozen", "survivor"))
    postgres.sql(AUDIT)

    def strike(worker, how):
        worker.process.send_signal(how)
        return handover(postgres, worker)

    submit_all(postgres, flags)
    after_kill = strike(killed, signal.SIGKILL)
    after_freeze = strike(frozen, signal.SIGSTOP)

    thawed_at = time.time()
    frozen.process.send_signal(signal.SIGCONT)
    wait_until(lambda: frozen.log().count("is handed over") >= len(after_freeze), 180)
    postgres.stop()
    wait_until(lambda: "work is paused" in survivor.log())
    postgres.start()
    team.released.set()
    until_drained(temporal)

    assert PASSWORD not in killed.log() + frozen.log() + survivor.log()
    times = after_kill + after_freeze
    return {
        **tally(postgres, team.calls),
        "writes_after_thaw": int(postgres.sql(f"SELECT count(*) FROM storm.writes WHERE worker = 'frozen' AND at > {thawed_at}")),
        "moved_by_kill": len(after_kill),
        "moved_by_freeze": len(after_freeze),
        "heartbeat_timeout_s": HEARTBEAT_TIMEOUT,
        "failover_median_s": round(statistics.median(times), 1),
        "failover_max_s": round(max(times), 1),
    }


def main():
    parts = sys.argv[1:] or ["library", "commands", "storm"]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with ExitStack() as stack:
        Commands.postgres, Commands.temporal = postgres, temporal = Postgres(stack), Temporal(stack)
        if "library" in parts:
            postgres.sql("CREATE SCHEMA conformance; CREATE SCHEMA shared")
            servers = {"TEST_POSTGRES": postgres.url, "TEST_TEMPORAL": temporal.address, "TEST_TEMPORAL_PROGRAM": temporal.program}
            subprocess.run("cargo test --quiet --workspace --all-features --lib --test suite cluster:: -- --include-ignored".split(),
                           check=True, timeout=900, env={**os.environ, **servers})
        if "commands" in parts and not unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(Commands)).wasSuccessful():
            return 1
        if "storm" not in parts:
            return 0
        counts = storm(stack, postgres, temporal)
    print(json.dumps(counts))
    return int(has_failed(counts) or counts["writes_after_thaw"] > 0)


sys.exit(main())
