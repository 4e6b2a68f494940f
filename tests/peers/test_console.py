"""The console, as a person uses it in Chromium."""

import base64
import subprocess
import threading

from browser import MARKUP, PageCase
from playwright.sync_api import expect
from support import DEPUTIZE, free_port
from test_sdk_types import DOT


def spawn(*names):
    return [("Agent", {"name": name, "prompt": name}) for name in names]


class Console(PageCase):
    def setUp(self):
        super().setUp()
        self.port, self.gate = free_port(), threading.Event()
        self.addCleanup(self.gate.set)
        self.url = f"http://127.0.0.1:{self.port}/console/"
        self.thread = self.page.get_by_role("region", name="Thread")

    def start_server(self, *flags):
        return self.serve(self.port, DEPUTIZE, "serve", "--listen", self.port, "--api", *flags, DEPUTIZE_TOKEN="sesame")

    def run_until_a_url(self, *arguments):
        process = self.enterContext(
            subprocess.Popen([DEPUTIZE, *arguments], cwd=self.folder, env=self.env, text=True, stdout=subprocess.PIPE,
                             stderr=subprocess.DEVNULL)
        )
        self.addCleanup(process.kill)
        return process.stdout.readline().strip()

    def ask(self, prompt):
        self.page.goto(f"{self.url}#token=sesame")
        self.type("What should the team do?", prompt)

    def type(self, field, text):
        self.page.get_by_label(field).fill(text)
        self.page.keyboard.press("Enter")

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def lane(self, label):
        return self.page.get_by_role("link", name=label, exact=True)

    def test_a_person_watches_a_team_steers_a_delegate_and_approves_its_edit(self):
        def script(seen):
            if seen.task == "go":
                return f"read {len(seen.mail)}" if seen.replies else spawn("ant", "bee", "cat")
            if seen.task == "bee":
                return [("Read", {"file_path": "dot.png"})] if seen.replies == 0 else f"bee says {MARKUP}"
            self.gate.wait()
            if seen.task == "cat" or seen.replies > 1:
                return "finished"
            if seen.replies == 0:
                return [("Read", {"file_path": "a.txt"})]
            return [("Edit", {"file_path": "a.txt", "old_string": "red", "new_string": seen.mail[-1].split()[-2]})]

        (self.folder / "a.txt").write_text("red\n")
        (self.folder / "dot.png").write_bytes(base64.b64decode(DOT))
        self.start_server(*self.provider(script), "--allow", "Edit", "--ask", "Edit", "--max-concurrent", 2)
        self.ask("go")
        self.assertNotIn("sesame", self.page.url)

        self.lane("bee: completed").click()
        expect(self.thread).to_contain_text(f"bee says {MARKUP}")
        expect(self.thread.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)
        expect(self.page.get_by_text("2 of 2 running, 0 queued")).to_be_visible()

        self.page.keyboard.press("ArrowDown")
        self.page.keyboard.press("Enter")
        self.page.once("dialog", lambda dialog: dialog.accept())
        expect(self.page.get_by_label("Message cat")).to_be_visible()
        self.click("Stop")
        expect(self.page.locator("section", has_text="Failures and warnings")).to_contain_text("was stopped")

        self.lane("ant: running").click()
        self.type("Message ant", "Make it green now")
        expect(self.thread).to_contain_text("Make it green now")
        self.gate.set()
        expect(self.page.locator(".approval del")).to_have_text("- red")
        expect(self.page.locator(".approval ins")).to_have_text("+ green")
        self.assertEqual((self.folder / "a.txt").read_text(), "red\n")
        self.click("Approve")
        expect(self.page.get_by_text("the coordinator completed")).to_be_visible()
        self.assertEqual((self.folder / "a.txt").read_text(), "green\n")

        self.page.reload()
        expect(self.thread).to_contain_text("Approved by")
        figures, session = self.page.locator(".tiles").inner_text(), self.page.url.split("/")[-2]
        self.click("Branch")
        expect(self.page.get_by_text("a branch of")).to_contain_text(session)
        self.assertEqual(self.errors, [])
        self.assertEqual({it.removeprefix("blob:").split("/")[2] for it in self.requests}, {f"127.0.0.1:{self.port}"})

        self.deputize("report", session, "-o", "page.html")
        self.page.goto((self.folder / "page.html").as_uri())
        self.assertEqual(figures, self.page.locator(".tiles").inner_text())

    def test_it_rides_out_a_killed_server(self):
        def script(seen):
            if seen.task == "go":
                return f"read {len(seen.mail)}" if seen.replies else spawn("ant")
            self.gate.wait()
            return "ant is done"

        flags = self.provider(script)
        server = self.start_server(*flags)
        self.ask("go")
        expect(self.lane("ant: running")).to_be_visible()
        expect(self.thread).to_contain_text("read 1")
        self.page.get_by_label("Message ").fill("half a thought")
        server.kill()
        server.wait()
        expect(self.page.get_by_role("status")).to_have_text("Reconnecting…")

        self.gate.set()
        self.start_server(*flags)
        expect(self.thread).to_contain_text("read 2")
        expect(self.page.get_by_role("status")).to_have_text("Live")
        expect(self.thread.get_by_text("read 1")).to_have_count(1)
        expect(self.page.get_by_label("Message ")).to_have_value("half a thought")

    def test_with_no_model_it_answers_another_process_s_question(self):
        def script(seen):
            question = {"question": "Which colour?", "options": ["red", "blue"]}
            return f"told {seen.results[0]}" if seen.replies else [("AskUserQuestion", question)]

        flags = self.provider(script)
        process = self.enterContext(
            subprocess.Popen([DEPUTIZE, "run", "go", "--ask", "AskUserQuestion", *flags], cwd=self.folder, env=self.env,
                             stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        )
        url, token = self.run_until_a_url("console").split("#token=")
        self.page.goto(url)
        self.type("Token", token)
        expect(self.page.get_by_text("Waits for you")).to_be_visible()
        expect(self.page.get_by_role("button", name="Start")).to_have_count(0)
        self.lane("go").click()
        self.click("blue")
        expect(self.page.get_by_role("alert")).to_contain_text("No process hosts this session")
        self.assertEqual(process.wait(), 3)
        self.assertIn("blue", self.deputize("resume", "--last", *flags))
        expect(self.thread.locator(".is-reply").first).to_contain_text("blue")

    def test_a_thousand_agents_take_only_the_lanes_in_sight(self):
        for number in range(1000):
            (self.folder / "big" / f"part{number:03}").mkdir(parents=True)
        self.deputize("demo", "big", "--session", "big", "--journal", "big.db")
        self.page.set_viewport_size({"width": 390, "height": 800})
        self.page.goto(self.run_until_a_url("console", "--journal", "big.db") + "&session=big")

        expect(self.page.get_by_text("the coordinator completed")).to_be_visible()
        self.page.locator(".lane").first.press("End")
        self.page.keyboard.press("Enter")
        expect(self.thread).to_contain_text("part999")
        self.assertLess(self.page.locator(".lane").count(), 40)
        self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 390)
        self.assertEqual(self.errors, [])

    def test_the_demo_streams_and_needs_no_key(self):
        (self.folder / "src").mkdir()
        (self.folder / "src/a.rs").write_text("// TODO\n")
        self.page.goto(self.run_until_a_url("demo", "--console"))
        expect(self.thread.get_by_text("Thinking…")).to_be_visible()
        self.type("A reason to deny it", "Not now")
        expect(self.thread).to_contain_text("Not now")
        expect(self.page.get_by_text("the coordinator completed")).to_be_visible()
