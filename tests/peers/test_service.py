"""The `service` example, as its header tells a user to run it."""

import json
import signal
import urllib.error
import urllib.request
from pathlib import Path

from support import DEPUTIZE, Case, free_port
from test_sdk_types import DOT


class SupportDesk(Case):
    def post(self, path, body=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}", json.dumps(body).encode(), {"content-type": "application/json"}
        )
        with urllib.request.urlopen(request, timeout=60) as response:
            return [json.loads(line.removeprefix(b"data:")) for line in response if line.strip()]

    def start(self):
        self.port = free_port()
        return self.serve(self.port, Path(DEPUTIZE).with_name("examples") / "service", self.port)

    def test_two_tenants_a_screenshot_and_an_approval_across_a_restart(self):
        desk, question = self.start(), {"text": "Refund me", "files": [{"data": DOT}]}

        updates = self.post("/globex/1", question)
        answer = {"reply": "I looked at 1 file(s). globex has paid back $120.", "resolved": True}
        self.assertEqual(json.loads("".join(it["text"] for it in updates if it["type"] == "delta")), answer)
        self.assertEqual(json.loads(updates[-1]["coordinator"]["text"]), answer)
        self.assertEqual(self.post("/acme/2", question)[-1]["type"], "turn.paused")
        desk.send_signal(signal.SIGINT)
        desk.wait()

        self.start()
        with self.assertRaisesRegex(urllib.error.HTTPError, "403"):
            self.post("/globex/2/approve/1")
        [turn] = self.post("/acme/2/approve/1")
        self.assertIn("1 file(s). acme has paid back", json.loads(turn["coordinator"]["text"])["reply"])
        balance = json.loads(self.deputize("budget", "acme", "--journal", "desk.db", "--json"))
        self.assertEqual(balance["spent"]["tokens"], 860)
