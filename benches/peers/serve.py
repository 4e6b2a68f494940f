"""Plays the job to one runtime, as a streaming Chat Completions server on loopback.

Usage: serve.py bill|http COMMAND...

COMMAND runs as a process of its own, with one more argument: a JSON file that says what to ask, and where. Its
figures are passed on for `http`. For `bill` it only says who it is, and the figures are counted here.
"""
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import bill
from job import QUESTION, SUMMARY, TASKS, WIDTH, Task

Json = dict[str, Any]
# The characters in one event of a stream, and the seconds between the ends of two delegates in `bill`.
PIECE, STAGGER = 16, 0.1
PATIENCE = 300


def text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class Script:
    """Decides each reply, and checks that the runtime passed on all that it should have."""

    def __init__(self, workload: str) -> None:
        self.tasks, self.billed = TASKS[workload], workload == "bill"
        self.all_at_work = threading.Barrier(WIDTH, timeout=PATIENCE)
        self.requests: list[tuple[str, bytes]] = []
        self.steps: list[tuple[str, int]] = []

    def reply(self, body: bytes) -> str | list[tuple[str, Json]]:
        """Gives a text, or calls to tools."""
        request = json.loads(body)
        system, prompt, *rest = request["messages"]
        assert request["stream"] and system["role"] in ("system", "developer")
        leads = text(prompt) == QUESTION
        if self.billed:
            self.requests.append(("coordinator" if leads else "delegate", body))
        if leads:
            return self.conclude(rest) if rest else self.delegate(request["tools"])
        [task] = (task for task in self.tasks if task.prompt == text(prompt))
        return self.work(task, [text(message) for message in rest if message["role"] == "tool"])

    def delegate(self, tools: list[Json]) -> list[tuple[str, Json]]:
        """Fills in the arguments that the runtime's tool requires."""
        [tool] = (it["function"] for it in tools if it["function"]["name"] in ("Agent", "delegate"))
        names = tool["parameters"]["required"]
        return [
            (tool["name"], {name: task.label if name == "description" else task.prompt for name in names})
            for task in self.tasks
        ]

    def work(self, task: Task, read: list[str]) -> str | list[tuple[str, Json]]:
        assert read == list(task.files.values())[: len(read)], "a file was changed on its way"
        self.steps.append((task.label, len(read)))
        if len(read) < len(task.files):
            return [("read_file", {"path": list(task.files)[len(read)]})]
        if self.billed:
            self.all_at_work.wait()
            time.sleep(STAGGER * (1 + self.tasks.index(task)))
        return task.report

    def conclude(self, messages: list[Json]) -> str:
        heard = "".join(map(text, messages))
        if not all(task.report in heard for task in self.tasks):
            return "Waiting for the reviewers."
        steps, self.steps = self.steps, []
        wanted = [(task.label, step) for task in self.tasks for step in range(len(task.files) + 1)]
        assert sorted(steps) == wanted, "a delegate's call was left out or made twice"
        return SUMMARY


def new_id(kind: str) -> str:
    return f"{kind}_{os.urandom(12).hex()}"


def pieces(whole: str) -> list[str]:
    return [whole[start : start + PIECE] for start in range(0, len(whole), PIECE)]


def events(reply: str | list[tuple[str, Json]], sent: int) -> Iterator[str]:
    """A reply as OpenAI streams it, with four bytes taken for a token."""
    deltas: list[Json] = []
    if isinstance(reply, str):
        deltas += ({"content": piece} for piece in pieces(reply))
    else:
        for index, (name, arguments) in enumerate(reply):
            start = {"id": new_id("call"), "type": "function"}
            calls: list[Json] = [start | {"function": {"name": name, "arguments": ""}}]
            calls += ({"function": {"arguments": piece}} for piece in pieces(json.dumps(arguments)))
            deltas += ({"tool_calls": [{"index": index} | call]} for call in calls)
    deltas[0]["role"] = "assistant"
    head = {"id": new_id("chatcmpl"), "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    reason = "stop" if isinstance(reply, str) else "tool_calls"
    for delta in [*deltas, {}]:
        yield json.dumps(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else reason}]})
    asked, written = sent // 4, len(deltas) * PIECE // 4
    usage = {"prompt_tokens": asked, "completion_tokens": written, "total_tokens": asked + written}
    yield json.dumps(head | {"choices": [], "usage": usage})
    yield "[DONE]"


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    script: Script
    failed = False


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            reply = self.server.script.reply(body)
        except Exception:
            self.server.failed = True
            self.send_error(400)  # No client retries this.
            raise
        frames = (f"data: {event}\n\n" for event in events(reply, len(body)))
        chunks = "".join(f"{len(frame):x}\r\n{frame}\r\n" for frame in frames)
        head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        # One write, so that the client's reads do not depend on how the two processes are scheduled.
        self.wfile.write(f"{head}{chunks}0\r\n\r\n".encode())

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            pass  # A client may hang up once it has read "[DONE]".


def main(workload: str, *command: str) -> None:
    server = Server(("127.0.0.1", 0), Handler)
    server.script = script = Script(workload)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    files = {path: content for task in script.tasks for path, content in task.files.items()}
    url = f"http://127.0.0.1:{server.server_port}/v1"
    with tempfile.NamedTemporaryFile("w", suffix=".json") as job:
        json.dump({"workload": workload, "url": url, "question": QUESTION, "answer": SUMMARY, "files": files}, job)
        job.flush()
        output = subprocess.check_output([*command, job.name], timeout=PATIENCE)
    assert not server.failed and not script.steps, "the runtime strayed from the script"
    rows = [json.loads(line) for line in output.splitlines()]
    for row in [rows[0] | figure for figure in bill.figures(script.requests)] if script.billed else rows:
        print(json.dumps(row))


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    main(*sys.argv[1:])
