"""What the trials of 200 sessions share: the model, the server's audit, and the tally."""

import json
import random
import subprocess
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from support import DEPUTIZE, wait_until

SESSIONS, DELEGATES, HEARTBEAT_TIMEOUT = 200, 2, 8

# The server's own account of who wrote what, and when.
AUDIT = """
    CREATE TABLE storm.writes (session bigint, worker text, at float8, seq bigint, claims boolean);
    CREATE FUNCTION storm.audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO storm.writes VALUES (NEW.session, current_setting('application_name'),
            extract(epoch FROM clock_timestamp()),
            NEW.first_seq, position('"type":"session.resumed"' IN convert_from(NEW.events, 'UTF8')) > 0);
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
            return (
                f"result of {seen.task}"
                if self.released.wait(self.dice.uniform(5, 15))
                else [("Glob", {"pattern": "*"})]
            )
        if not seen.replies:
            return [("Agent", {"prompt": f"{seen.task}/{number}"}) for number in range(DELEGATES)]
        return "noted"


def hosts(postgres):
    rows = postgres.rows("SELECT DISTINCT ON (session) session, worker FROM storm.writes ORDER BY session, seq DESC")
    return {row["session"]: row["worker"] for row in rows}


def submit_all(postgres, flags):
    """Submits each session, and every tenth twice, and waits until all have begun."""

    def submit(number):
        arguments = [
            "submit",
            f"s{number}",
            "--session",
            f"s{number}",
            "--detach",
            "--heartbeat-timeout",
            f"{HEARTBEAT_TIMEOUT}s",
        ]
        ran = subprocess.run([DEPUTIZE, *arguments, *flags], capture_output=True)
        assert ran.returncode == 0, ran.stderr

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(submit, [*range(SESSIONS), *range(0, SESSIONS, 10)]))
    wait_until(lambda: time.sleep(1) or len(hosts(postgres)) == SESSIONS, 180)


def handover(postgres, worker):
    """Gives, for each session of a worker that has just been struck, the seconds until another wrote to it."""
    struck, held = time.time(), [session for session, host in hosts(postgres).items() if host == worker.name]
    assert held, f"{worker.name} had no session"
    wait_until(lambda: time.sleep(1) or worker.name not in hosts(postgres).values(), 180)
    rows = postgres.rows(
        f"SELECT session, min(at) AS at FROM storm.writes WHERE at > {struck} AND worker <> '{worker.name}' GROUP BY 1"
    )
    return [row["at"] - struck for row in rows if row["session"] in held]


def until_drained(temporal):
    query = ["workflow", "count", "--query", "TaskQueue='storm' AND ExecutionStatus='Running'"]
    wait_until(lambda: time.sleep(1) or not int(temporal.json(*query).get("count", 0)), 300)


def has_failed(counts):
    faults = "recorded_calls_repeated", "notifications_lost", "notifications_repeated", "fenced_writes"
    return counts["completed"] != SESSIONS or any(counts[name] for name in faults)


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
        # A write after another worker's, which does not begin by taking the session over.
        "fenced_writes": int(
            postgres.sql("""SELECT count(*) FROM (
            SELECT *, lag(worker) OVER (PARTITION BY session ORDER BY seq) AS before FROM storm.writes
        ) w WHERE worker <> before AND NOT claims""")
        ),
        "notifications": sum(notified.values()),
        "notifications_lost": sum(not notified[it] for it in delegates),
        "notifications_repeated": sum(count - 1 for count in notified.values()),
    }
