"""A scripted provider on loopback, and ways to run the binary against it."""
import json
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DEPUTIZE = os.environ["DEPUTIZE"]
PEERS = Path(os.environ["PEERS"])


class Seen:
    """One request's transcript."""

    def __init__(self, path, body):
        def text(content):
            return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content or [])

        def of(role):
            return [text(it.get("content")) for it in body["messages"] if it["role"] == role]

        self.mail, self.results, self.replies = of("user"), of("tool"), len(of("assistant"))
        # Scripts go by what was asked, and a first message also ends with where its agent is.
        self.mail[0] = re.sub(r"(?s)\n\n<agent-environment>.*?</agent-environment>", "", self.mail[0])
        self.task, self.path, self.body = self.mail[0], path, body
        self.tools = [tool["function"]["name"] for tool in body.get("tools", [])]


class Provider(ThreadingHTTPServer):
    """Speaks Chat Completions. `script` takes a Seen, and gives text or a list of (tool, arguments)."""

    daemon_threads, request_queue_size = True, 1024

    def __init__(self, script):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                reply = script(Seen(self.path, json.loads(self.rfile.read(int(self.headers["content-length"])))))
                calls = [
                    {"index": index, "id": f"call_{time.monotonic_ns()}", "type": "function",
                     "function": {"name": name, "arguments": json.dumps(arguments)}}
                    for index, (name, arguments) in enumerate([] if isinstance(reply, str) else reply)
                ]
                delta = {"tool_calls": calls} if calls else {"content": reply}
                choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
                usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
                chunk = {"id": "chat", "model": "scripted", "choices": [choice], "usage": usage}
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.flags = ["--model", "openai-chat:scripted", "--base-url", f"http://127.0.0.1:{self.server_port}"]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """A client that is killed hangs up, which is no fault here."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it took too long"
        time.sleep(0.05)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Case(unittest.TestCase):
    """Each test has a folder of its own, which also holds its journal."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.env = {**os.environ, "XDG_DATA_HOME": str(self.folder / "data"), "NO_PROXY": "*"}

    def provider(self, script):
        provider = Provider(script)
        self.addCleanup(provider.server_close)
        self.addCleanup(provider.shutdown)
        return provider.flags

    def deputize(self, *arguments):
        """The output of a command that must succeed."""
        ran = subprocess.run([DEPUTIZE, *map(str, arguments)], cwd=self.folder, env=self.env, text=True,
                             stdin=subprocess.DEVNULL, capture_output=True, timeout=300)
        self.assertEqual(ran.returncode, 0, ran.stderr)
        return ran.stdout

    def serve(self, port, *command, **variables):
        """Starts a server that lasts until the test ends."""
        server = subprocess.Popen(list(map(str, command)), cwd=self.folder, env={**self.env, **variables},
                                  stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        self.assertIsNone(server.poll())
        return server
