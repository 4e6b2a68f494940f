"""The report, in a real browser."""
import json
import shutil
import subprocess
from pathlib import Path

from support import PEERS, Case

MARKUP = '<img src=x onerror="console.error(1)">'


class InChromium(Case):
    def test_a_click_on_a_lane_shows_its_thread(self):
        def script(seen):
            if seen.task != "go":
                return f"{seen.task} says {MARKUP}"
            return "done" if seen.replies else [("Agent", {"name": name, "prompt": name}) for name in ("ant", "bee")]

        self.deputize("run", "go", *self.provider(script), "--report", "page.html")
        page = (self.folder / "page.html").as_uri()
        seen = json.loads(subprocess.check_output(
            ["node", Path(__file__).with_name("click_lane.cjs"), shutil.which("chromium"), page, "bee"],
            env={**self.env, "NODE_PATH": str(PEERS / "node_modules")}, timeout=120))

        self.assertEqual((seen["before"], seen["closed"]), ([], []))
        [thread] = seen["opened"]
        self.assertIn(f"bee says {MARKUP}", thread)
        self.assertNotIn("ant says", thread)
        self.assertEqual((seen["errors"], seen["requests"]), ([], [page]))
