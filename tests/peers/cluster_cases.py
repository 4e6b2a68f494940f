"""The commands on PostgreSQL and Temporal, one fault at a time."""
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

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
        if seen.task == "remind me" and not seen.replies:
            return [("CronCreate", {"prompt": "it is time", "delay": "6s"})]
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

    def kinds(self, session):
        return [json.loads(line)["type"] for line in self.deputize("show", session, "--from", 1, "--json", *self.journal).splitlines()]

    def test_a_session_that_waits_for_a_person_frees_its_slot_and_is_woken_by_the_approval(self):
        Worker("only", [*self.cluster, "--ask", "Glob", "--max-sessions", "1"], self.model, self.addCleanup)
        sessions = [f"{self.name}-{number}" for number in range(2)]
        submits = [self.start("submit", "first", "--session", session, *self.cluster) for session in sessions]
        wait_until(lambda: self.deputize("sessions", *self.journal).count("waits for a person") == 2)
        for session, submit in zip(sessions, submits):
            wait_until(lambda: "session.suspended" in self.kinds(session))
            [request] = json.loads(self.deputize("approvals", session, "--json", *self.journal))
            self.deputize("send", session, "second", *self.journal)
            self.deputize("approve", session, request["id"], *self.journal)
            self.assertIn("re: second", self.ended(submit, 0))
        self.assertEqual([replies for _, replies in self.calls], [0, 0, 1, 1])

    def test_a_schedule_wakes_a_session_that_holds_no_slot(self):
        flags = ["--max-sessions", "1", "--set", "schedule_interval=1s", "--allow", "CronCreate"]
        Worker("only", [*self.cluster, *flags], self.model, self.addCleanup)
        self.deputize("submit", "remind me", "--session", self.name, *self.cluster)
        self.assertEqual(self.deputize("submit", "other", "--session", f"{self.name}-other", *self.cluster), "re: other\n")
        wait_until(lambda: self.kinds(self.name).count("turn.finished") == 2)
        self.assertIn("it is time", self.deputize("show", self.name, "main", *self.journal))
        status = ["workflow", "describe", "-w", self.name]
        wait_until(lambda: "COMPLETED" in self.temporal.json(*status)["workflowExecutionInfo"]["status"])

    def test_sessions_share_a_transaction_pooler(self):
        port = free_port()
        self.folder.chmod(0o755)
        (self.folder / "users").write_text(f'"deputize" "{PASSWORD}"')
        (self.folder / "pooler.ini").write_text(f"""[databases]
postgres = host=127.0.0.1 port={self.postgres.port} connect_query='SET search_path = {self.name}'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 2
""")
        self.serve(port, "/usr/sbin/pgbouncer", *(["--user", "nobody"] if self.postgres.user else []), "pooler.ini")
        journal = ["--journal", self.postgres.url.replace(str(self.postgres.port), str(port))]
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda number: self.deputize("run", number, "--session", f"s{number}", *self.model, *journal), range(8)))
        self.assertEqual(replies, [f"re: {number}\n" for number in range(8)])
        self.assertEqual(self.deputize("resume", "s3", "more", *journal), "re: more\n")

    def test_temporal_is_reached_over_mutual_tls(self):
        def certificate(name, *signing):
            subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", "-keyout", f"{name}.pem.key",
                            "-out", f"{name}.pem", *signing], cwd=self.folder, check=True, capture_output=True)

        certificate("root")
        for name in "server", "client":
            certificate(name, "-CA", "root.pem", "-CAkey", "root.pem.key", "-addext", "subjectAltName=IP:127.0.0.1",
                        "-addext", "basicConstraints=CA:FALSE")
        port = free_port()
        (self.folder / "proxy.cfg").write_text(f"""listen temporal
  bind 127.0.0.1:{port} ssl crt server.pem ca-file root.pem verify required alpn h2
  maxconn 50
  server temporal {self.temporal.address}
""")
        self.serve(port, "/usr/sbin/haproxy", "-n", "100", "-f", "proxy.cfg")
        cluster = [*self.journal, "--temporal", f"https://127.0.0.1:{port}", "--queue", self.name]
        trusting = [*cluster, "--temporal-ca", f"{self.folder}/root.pem"]
        known = [*trusting, "--temporal-cert", f"{self.folder}/client.pem", "--temporal-key", f"{self.folder}/client.pem.key"]
        Worker("only", known, self.model, self.addCleanup)
        submit = ["submit", "hi", "--session", self.name]
        self.assertEqual(self.deputize(*submit, *known), "re: hi\n")
        self.assertIn("certificate", self.ended(self.start(*submit, *cluster), 1))
        self.assertIn("cannot be reached", self.ended(self.start(*submit, *trusting), 1))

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
