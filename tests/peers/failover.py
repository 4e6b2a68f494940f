"""Starts the servers, runs the cluster's tests on them, and then 200 sessions through three faults.

Usage: failover.py [library] [commands] [storm]. The last line that it prints has the storm's counts.
"""
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import threading
import time
import unittest
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime

from cluster_cases import Commands
from servers import PASSWORD, Postgres, Temporal, Worker
from support import DEPUTIZE, Provider, wait_until

SESSIONS, DELEGATES, HEARTBEAT_TIMEOUT = 200, 2, 8

# The server's own account of who wrote what, and when.
AUDIT = """
    CREATE TABLE storm.writes (session bigint, worker text, at float8);
    CREATE FUNCTION storm.audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO storm.writes VALUES (NEW.session, current_setting('application_name'), extract(epoch FROM clock_timestamp()));
        RETURN NULL;
    END $$;
    CREATE TRIGGER audit AFTER INSERT ON storm.deputize_commits FOR EACH ROW EXECUTE FUNCTION storm.audit()"""


class Team:
    """The model. Delegates keep calling a tool until they are released, so every fault finds them at work."""

    def __init__(self):
        self.calls, self.released, self.dice = defaultdict(list), threading.Event(), random.Random(1)

    def __call__(self, seen):
        self.calls[seen.task, seen.replies].append((seen.path.split("/")[1], time.time()))
        if "/" in seen.task:
            return f"result of {seen.task}" if self.released.wait(self.dice.uniform(5, 15)) else [("Glob", {"pattern": "*"})]
        if not seen.replies:
            return [("Agent", {"prompt": f"{seen.task}/{number}"}) for number in range(DELEGATES)]
        return "noted"


def storm(stack, postgres, temporal):
    team = Team()
    provider = Provider(team)
    stack.callback(team.released.set)
    flags = ["--journal", postgres.journal("storm"), "--temporal", temporal.address, "--queue", "storm"]
    killed, frozen, survivor = (Worker(name, flags, provider.flags, stack.callback) for name in ("killed", "frozen", "survivor"))
    postgres.sql(AUDIT)

    def submit(number):
        arguments = ["submit", f"s{number}", "--session", f"s{number}", "--detach", "--heartbeat-timeout", f"{HEARTBEAT_TIMEOUT}s"]
        subprocess.run([DEPUTIZE, *arguments, *flags], check=True, capture_output=True)

    def hosts():
        rows = postgres.rows("SELECT DISTINCT ON (session) session, worker FROM storm.writes ORDER BY session, at DESC")
        return {row["session"]: row["worker"] for row in rows}

    def strike(worker, how):
        """Gives, for each session of the worker, the seconds until another wrote to it."""
        worker.process.send_signal(how)
        struck, held = time.time(), [session for session, host in hosts().items() if host == worker.name]
        assert held, f"{worker.name} had no session"
        wait_until(lambda: time.sleep(1) or worker.name not in hosts().values(), 180)
        rows = postgres.rows(f"SELECT session, min(at) AS at FROM storm.writes WHERE at > {struck} AND worker <> '{worker.name}' GROUP BY 1")
        return [row["at"] - struck for row in rows if row["session"] in held]

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(submit, [*range(SESSIONS), *range(0, SESSIONS, 10)]))
    wait_until(lambda: time.sleep(1) or len(hosts()) == SESSIONS, 180)
    after_kill = strike(killed, signal.SIGKILL)
    after_freeze = strike(frozen, signal.SIGSTOP)

    thawed_at = time.time()
    frozen.process.send_signal(signal.SIGCONT)
    wait_until(lambda: frozen.log().count("is handed over") >= len(after_freeze), 180)
    postgres.stop()
    wait_until(lambda: "work is paused" in survivor.log())
    postgres.start()
    team.released.set()
    query = ["workflow", "count", "--query", "TaskQueue='storm' AND ExecutionStatus='Running'"]
    wait_until(lambda: time.sleep(1) or not int(temporal.json(*query).get("count", 0)), 300)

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


def tally(postgres, calls):
    """Holds the journal against what the provider saw."""
    lines = postgres.sql("SELECT convert_from(events, 'UTF8') FROM storm.deputize_commits ORDER BY session, last_seq")
    tasks, replies, announced, recorded_at, notified, turns = {}, Counter(), Counter(), {}, Counter(), Counter()
    for event in map(json.loads, filter(None, lines.split("\n"))):
        agent, kind = (event["session"], event["agent"]), event["type"]
        call = (tasks.get(agent), replies[agent])
        if kind == "agent.spawned":
            tasks[agent] = event["task"] or event["session"]
        elif kind == "model.requested":
            announced[call] += 1
        elif kind == "model.replied":
            recorded_at[call] = datetime.fromisoformat(event["at"]).timestamp()
            replies[agent] += 1
        elif kind == "mail.read":
            notified.update(part.split("<")[0] for part in event["text"].split("<result>result of ")[1:])
        elif kind == "turn.finished":
            turns[event["session"], event["coordinator"]["status"], len(event["unfinished"])] += 1

    def repeats(call, made):
        # A call that the frozen worker had announced, and not yet sent, can leave when it thaws.
        late = sum(at > recorded_at.get(call, at) + 0.01 for worker, at in made if worker != "frozen")
        return max(late, len(made) - announced[call])

    delegates = [f"s{session}/{number}" for session in range(SESSIONS) for number in range(DELEGATES)]
    return {
        "sessions": SESSIONS,
        "completed": sum(turns[f"s{number}", "completed", 0] == 1 for number in range(SESSIONS)),
        "calls": sum(map(len, calls.values())),
        "calls_lost_in_flight": sum(map(len, calls.values())) - len(recorded_at),
        "recorded_calls_repeated": sum(repeats(call, made) for call, made in calls.items()),
        "notifications": sum(notified.values()),
        "notifications_lost": sum(not notified[it] for it in delegates),
        "notifications_repeated": sum(count - 1 for count in notified.values()),
    }


def main():
    parts = sys.argv[1:] or ["library", "commands", "storm"]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with ExitStack() as stack:
        Commands.postgres, Commands.temporal = postgres, temporal = Postgres(stack), Temporal(stack)
        if "library" in parts:
            postgres.sql("CREATE SCHEMA conformance; CREATE SCHEMA shared")
            subprocess.run("cargo test --quiet --workspace --all-features --test suite cluster:: -- --include-ignored".split(), check=True,
                           timeout=600, env={**os.environ, "TEST_POSTGRES": postgres.url, "TEST_TEMPORAL": temporal.address})
        if "commands" in parts and not unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(Commands)).wasSuccessful():
            return 1
        if "storm" not in parts:
            return 0
        counts = storm(stack, postgres, temporal)
    print(json.dumps(counts))
    faults = "recorded_calls_repeated", "notifications_lost", "notifications_repeated", "writes_after_thaw"
    return int(counts["completed"] != SESSIONS or any(counts[name] for name in faults))


sys.exit(main())
