"""Runs teams on a real model, and checks the coordination rather than the prose.

Usage: check.py BINARY BASE_URL [protocols] [resume] [fallback] [teams]
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections.abc import Iterator
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Event = dict[str, Any]

HERE = Path(__file__).resolve().parent
BINARY, BASE_URL, *PARTS = sys.argv[1:]
HOME = tempfile.TemporaryDirectory()
# The model is small and can ramble, so the budgets are tight.
LIMITS = ["max_output_tokens=200", "max_model_calls=24", "max_turns=6", "max_spawns=6"]
QUESTIONS = "Delegate these two questions: What is the capital of France? What is the capital of Japan?"
THREE_QUESTIONS = QUESTIONS.replace("two", "three") + " What is the capital of Italy?"
EXPERTS = ["--agents", str(HERE / "team"), "--agent", "lead"]


def start(*arguments: str) -> subprocess.Popen[str]:
    """With no key in its environment, and a journal of its own."""
    command = [BINARY, *arguments, "--json"]
    return subprocess.Popen(command, env={"HOME": HOME.name}, stdout=subprocess.PIPE, text=True)


def run(
    session: str, prompt: str, *flags: str, protocol: str = "openai-chat", url: str = BASE_URL
) -> subprocess.Popen[str]:
    model = ["--model", f"{protocol}:granite", "--base-url", url]
    limits = [f"--set={limit}" for limit in LIMITS]
    return start("run", prompt, "--session", session, "-C", str(HERE / "project"), *model, *limits, *flags)


def follow(process: subprocess.Popen[str]) -> Iterator[Event]:
    with process:
        yield from map(json.loads, process.stdout or [])


def log_of(session: str) -> list[Event]:
    events = list(follow(start("show", session, "--from", "1")))
    if folder := os.environ.get("TRANSCRIPTS"):
        Path(folder, f"{session}.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return events


def of_type(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event["type"] == kind]


def answer(events: list[Event]) -> str:
    return str(of_type(events, "turn.finished")[-1]["coordinator"]["text"])


def fault(events: list[Event]) -> str | None:
    """Why this is not a team that finished: a coordinator that delegated, heard back and answered."""
    turns = of_type(events, "turn.finished")
    delegated = [it for it in of_type(events, "run.finished") if it["agent"] != "main"]
    if not turns:
        return "the turn did not end"
    if (coordinator := turns[-1]["coordinator"])["status"] != "completed":
        return f"the coordinator ended as {coordinator['status']}"
    if not delegated:
        return "nothing was delegated"
    if not any(it["outcome"]["status"] == "completed" for it in delegated):
        return "no delegate completed"
    last_call = [it for it in of_type(events, "model.requested") if it["agent"] == "main"][-1]
    return None if last_call["seq"] > delegated[-1]["seq"] else "the coordinator did not hear its delegates"


def report(label: str, events: list[Event], failed: str | None) -> bool:
    print(f"{label}: {f'FAILED, as {failed}' if failed else f'ok, {answer(events)[:100]!r}'}", flush=True)
    return not failed


def in_background(events: list[Event]) -> str | None:
    notified = any(it["runs"] for it in of_type(events, "mail.read") if it["agent"] == "main")
    return fault(events) or (None if notified else "no notification was read")


def protocols() -> bool:
    def check(protocol: str) -> bool:
        run(protocol, QUESTIONS, *EXPERTS, protocol=protocol).communicate()
        events = log_of(protocol)
        return report(protocol, events, in_background(events))

    return all([check(protocol) for protocol in ("openai-chat", "anthropic", "openai")])


def resume() -> bool:
    """Kills the process once a delegate's call is in flight."""
    process = run("killed", QUESTIONS, *EXPERTS)
    for event in follow(process):
        if event["type"] == "model.requested" and event["agent"] != "main":
            process.kill()
            break
    process.wait()
    was_cut = not of_type(log_of("killed"), "turn.finished")
    start("resume", "killed").communicate()
    events = log_of("killed")
    return report("killed and resumed", events, in_background(events) if was_cut else "the kill came too late")


def dying_relay(calls: int) -> str:
    """The URL of a way to the server that passes on this many calls, and then drops every connection."""
    left = threading.Semaphore(calls)

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            if left.acquire(blocking=False):
                server = HTTPConnection(BASE_URL.removeprefix("http://"))
                server.request("POST", self.path, body, {"content-type": "application/json"})
                reply = server.getresponse()
                self.send_response(reply.status)
                self.send_header("content-type", reply.headers["content-type"])
                self.end_headers()
                self.wfile.write(reply.read())

        def log_message(self, *_: Any) -> None:
            pass

    relay = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{relay.server_port}"


def fallback() -> bool:
    """A team of four or more loses its provider after two calls, and must finish on another protocol."""

    def check(first: str, second: str) -> bool:
        session, config = f"{first}-to-{second}", Path(HOME.name, "fallback.toml")
        config.write_text(
            f'[providers.{second}]\nbase_url = "{BASE_URL}"\n'
            f'[models."{first}:granite"]\nfallback = ["{second}:granite"]'
        )
        flags = [*EXPERTS, "--config", str(config), "--set=retry_window=2s", "--set=max_output_tokens=400"]
        run(session, THREE_QUESTIONS, *flags, protocol=first, url=dying_relay(2)).communicate()
        events = log_of(session)
        agents, switches = len(of_type(events, "agent.spawned")), len(of_type(events, "model.rerouted"))
        unmet = None if agents >= 4 and switches else f"{agents} agents made {switches} switches"
        return report(session, events, in_background(events) or unmet)

    return all([check("openai-chat", "anthropic"), check("anthropic", "openai")])


def teams() -> bool:
    """A model this small does not finish every task, so this fails only if it finishes none."""
    tasks = tomllib.loads((HERE / "prompts.toml").read_text())
    finished = right = 0
    for name, task in tasks.items():
        run(name, task["prompt"]).communicate()
        events = log_of(name)
        if report(name, events, fault(events)):
            finished += 1
            right += all(word.lower() in answer(events).lower() for word in task["expect"])
    print(f"Of {len(tasks)} teams, {finished} finished, and {right} of those gave the right answer.")
    return finished > 0


CHECKS = {"protocols": protocols, "resume": resume, "fallback": fallback, "teams": teams}
sys.exit(not all([CHECKS[part]() for part in PARTS or CHECKS]))
