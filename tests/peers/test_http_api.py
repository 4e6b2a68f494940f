"""The HTTP API, to the Python example and to schemathesis."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

from support import DEPUTIZE, Case, free_port

HERE = Path(__file__).parent


class HttpApi(Case):
    def setUp(self):
        def script(seen):
            if seen.task != "go":
                return f"{seen.task[:20]} is done"
            return "all done" if seen.replies else [("Agent", {"name": it, "prompt": it}) for it in ("ant", "bee")]

        super().setUp()
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.env |= {"DEPUTIZE_TOKEN": "sesame", "DEPUTIZE_URL": self.url}
        self.serve(port, DEPUTIZE, "serve", "--listen", port, "--api", *self.provider(script))

    def python(self, *arguments):
        ran = subprocess.run([sys.executable, *arguments], cwd=self.folder, env=self.env, text=True,
                             capture_output=True, timeout=600)
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        return ran.stdout

    def test_the_example_lists_each_delegate_s_items(self):
        lines = self.python(HERE / "../../runtime/examples/client.py", "go").splitlines()
        self.assertEqual([line.split()[:2] for line in lines[:-1]],
                         [[name, role] for name in ("ant", "bee") for role in ("user", "assistant")])
        self.assertEqual(lines[-1], "all done")

    def test_schemathesis_finds_no_fault(self):
        # So that it also reaches the routes of a session that has a past.
        self.python(HERE / "../../runtime/examples/client.py", "go")
        with urlopen(Request(f"{self.url}/v1/sessions", headers={"Authorization": "Bearer sesame"})) as answer:
            self.env["SESSION"] = json.load(answer)["data"][0]["id"]
        self.python("-m", "schemathesis.cli", "--config-file", HERE / "schemathesis.toml", "run",
                    f"{self.url}/v1/openapi.json")
