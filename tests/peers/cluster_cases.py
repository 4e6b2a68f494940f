"""The commands on PostgreSQL and Temporal, one fault at a time."""
import json
import subprocess
import threading

from servers import PASSWORD, Worker
from support import DEPUTIZE, Case, free_port, wait_until


class Commands(Case):
    postgres = temporal = None

    def setUp(self):
        super().setUp()
        self.name = self._testMethodName[:50]
        self.journal = ["--journal", self.postgres.journal(self.name)]
        self.cluster = [*self.journal, "--temporal", self.temporal.address, "--queue", self.name]
        self.calls, self.release = [], threading.Event()
        self.addCleanup(self.release.set)
        self.model = self.provider(self.script)

    def script(self, seen):
        self.calls.append((seen.path.split("/")[1], seen.replies))
        if not seen.replies:
            return [("Glob", {"pattern": "*"})]
        if seen.task == "hold":
            self.release.wait()
        return f"re: {seen.mail[-1]}"

    def start(self, *arguments):
        process = subprocess.Popen([DEPUTIZE, *arguments], cwd=self.folder, env=self.env, text=True,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def ended(self, process, status):
        out, err = process.communicate(timeout=120)
        self.assertEqual(process.returncode, status, err)
        self.assertNotIn(PASSWORD, out + err)
        return out + err

    def worker(self, name):
        return Worker(name, self.cluster, self.model, self.addCleanup)

    def test_every_reading_command_and_the_registry_work_over_tls(self):
        journal = ["--journal", f"{self.journal[1]}&sslmode=verify-full&sslrootcert={self.postgres.certificate}"]
        (self.folder / "lead.md").write_text("---\ndescription: Leads\n---\nLead.")
        self.deputize("agents", "publish", "lead.md", *journal)
        self.assertEqual(self.deputize("run", "one", "--session", "s", "--agent", "lead@1", *self.model, *journal), "re: one\n")
        self.assertEqual(self.deputize("resume", "s", "two", *journal), "re: two\n")
        self.assertIn("one", self.deputize("sessions", *journal))
        self.assertIn("re: two", self.deputize("show", "s", "main", *journal))
        self.deputize("report", "s", "-o", "page.html", *journal)
        self.assertIn("re: two", (self.folder / "page.html").read_text())
        (self.folder / "swarm.toml").write_text("pattern = 'fanout'")
        self.deputize("sim", "swarm.toml", *journal)
        self.assertIn("agent:25", self.deputize("show", "sim-1", *journal))
        self.assertIn("certificate", self.ended(self.start("sessions", "--journal", f"{self.journal[1]}&sslmode=require"), 1))

    def test_a_damaged_commit_and_a_newer_format_are_refused(self):
        self.deputize("run", "one", "--session", "s", *self.model, *self.journal)
        self.postgres.sql(f"UPDATE {self.name}.deputize_commits SET crc32 = 0 WHERE first_seq = 3")
        self.assertIn("damaged at event 3", self.ended(self.start("show", "s", *self.journal), 1))
        self.postgres.sql(f"INSERT INTO {self.name}.deputize_formats VALUES (3)")
        self.assertIn("has journal format 3", self.ended(self.start("sessions", *self.journal), 2))

    def test_an_unreachable_server_is_named(self):
        port, submit = free_port(), ["submit", "hi", "--session", "s"]
        nowhere = self.postgres.url.replace(str(self.postgres.port), str(port))
        self.assertIn(f"PostgreSQL at 127.0.0.1:{port} cannot be reached", self.ended(self.start(*submit, "--journal", nowhere), 1))
        self.assertIn(f"Temporal at 127.0.0.1:{port} cannot be reached",
                      self.ended(self.start(*submit, *self.journal, "--temporal", f"127.0.0.1:{port}"), 1))
        wrong = self.postgres.url.replace(PASSWORD, PASSWORD + "x")
        self.assertIn("password authentication failed", self.ended(self.start("sessions", "--journal", wrong), 1))

    def test_a_session_pauses_while_postgres_is_down(self):
        run = self.start("run", "hold", *self.model, *self.journal)
        wait_until(lambda: len(self.calls) == 2)
        self.postgres.stop("immediate")
        self.release.set()
        paused = next(line for line in run.stderr if "PostgreSQL" in line)
        self.postgres.start()
        self.assertIn("cannot be reached, so work is paused", paused)
        self.assertIn("re: hold", self.ended(run, 0))
        self.assertEqual(len(self.calls), 2)

    def test_a_session_on_a_worker_is_approved_and_steered_through_its_inbox(self):
        Worker("only", [*self.cluster, "--ask", "Glob"], self.model, self.addCleanup)
        submit = self.start("submit", "first", "--session", self.name, *self.cluster)
        wait_until(lambda: self.calls and "waits for a person" in self.deputize("sessions", *self.journal))
        [request] = json.loads(self.deputize("approvals", self.name, "--json", *self.journal))
        for command in ["send", self.name, "second"], ["approve", self.name, request["id"]]:
            self.assertTrue(json.loads(self.deputize(*command, "--json", *self.journal))["applied"])
        self.assertIn("re: second", self.ended(submit, 0))
        self.assertEqual(self.calls, [("only", 0), ("only", 1)])

    def test_a_session_outlives_a_restart_of_temporal(self):
        self.worker("only")
        submit = self.start("submit", "hold", "--session", self.name, "--heartbeat-timeout", "5s", *self.cluster)
        wait_until(lambda: len(self.calls) == 2)
        self.temporal.stop()
        self.release.set()
        self.temporal.start()
        self.assertIn("re: hold", self.ended(submit, 0))
        self.assertEqual(self.deputize("submit", "more", "--session", self.name, *self.cluster), "re: more\n")
        self.assertEqual([replies for _, replies in self.calls], [0, 1, 2])

    def test_sigterm_hands_over_and_one_id_runs_once(self):
        first = self.worker("first")
        # The timeout is far past the test's patience, so only a handover can move the session.
        submit = ["submit", "hold", "--session", self.name, "--heartbeat-timeout", "1h", *self.cluster]
        twins = [self.start(*submit), self.start(*submit)]
        wait_until(lambda: len(self.calls) == 2)
        first.process.terminate()
        self.assertEqual(first.process.wait(60), 0, first.log())
        self.worker("second")
        wait_until(lambda: len(self.calls) == 3)
        self.release.set()
        for twin in twins:
            self.assertIn("re: hold", self.ended(twin, 0))
        self.assertEqual(json.loads(self.deputize(*submit, "--json"))["turn"], 1)
        self.assertEqual(self.calls, [("first", 0), ("first", 1), ("second", 1)])
