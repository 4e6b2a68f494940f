"""PostgreSQL, Temporal and workers, each in a temporary folder and on a free port: of loopback, unless given an address."""
import json
import os
import subprocess
import tempfile
from pathlib import Path

from support import DEPUTIZE, PEERS, free_port, wait_until

PASSWORD = "hunter2"
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Postgres:
    """It takes TLS too, with a certificate for 127.0.0.1 that is its own root."""

    def __init__(self, stack, host="127.0.0.1", standby_of=None):
        self.host = host
        self.bin, self.port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # It refuses to run as root.
        self.user = {"user": "nobody", "group": "nogroup"} if os.getuid() == 0 else {}
        self.folder.chmod(0o777)
        if standby_of:
            self.run(self.bin / "pg_basebackup", "--no-sync", "-D", "data", "-R", "-c", "fast", "-d", standby_of.url)
        else:
            self.initialise()
        self.certificate = self.folder / "data/server.crt"
        self.url = f"postgres://deputize:{PASSWORD}@{host}:{self.port}/postgres"
        self.start()
        stack.callback(self.stop, "immediate")

    def initialise(self):
        (self.folder / "password").write_text(PASSWORD)
        self.run(self.bin / "initdb", "--no-sync", "-D", "data", "-U", "deputize", "--pwfile=password", "-A", "scram-sha-256")
        self.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
                 "-addext", "basicConstraints=critical,CA:FALSE", "-keyout", "data/server.key", "-out", "data/server.crt")
        with open(self.folder / "data/pg_hba.conf", "a") as rules:
            rules.write("host all all samenet scram-sha-256\nhost replication all samenet scram-sha-256\n")

    def run(self, *command):
        subprocess.run(command, cwd=self.folder, check=True, **self.user, **QUIET)

    def start(self):
        options = f"-p {self.port} -h {self.host} -k '' -c ssl=on"
        self.run(self.bin / "pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        self.run(self.bin / "pg_ctl", "stop", "--wait", "-D", "data", "-m", mode)

    def sql(self, script):
        return subprocess.check_output([self.bin / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-c", script, self.url], text=True)

    def rows(self, query):
        return json.loads(self.sql(f"SELECT coalesce(json_agg(r), '[]') FROM ({query}) r"))

    def journal(self, schema):
        """The URL of a new, empty journal."""
        self.sql(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"


class Temporal:
    def __init__(self, stack, host="127.0.0.1"):
        # Its parts call each other on loopback, so in a private namespace it listens on both addresses.
        self.host = host if host == "127.0.0.1" else "0.0.0.0"
        self.folder, self.port = stack.enter_context(tempfile.TemporaryDirectory()), free_port()
        self.address, self.program = f"{host}:{self.port}", PEERS / "temporal/bin/temporal"
        self.start()
        stack.callback(self.stop)

    def start(self):
        self.process = subprocess.Popen(
            [self.program, "server", "start-dev", "--headless", "--ip", self.host, "--port", str(self.port),
             "--db-filename", f"{self.folder}/db", "--sqlite-pragma", "synchronous=off"], **QUIET)
        wait_until(lambda: subprocess.run([self.program, "workflow", "count", "--address", self.address], **QUIET).returncode == 0)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def json(self, *command):
        return json.loads(subprocess.check_output([self.program, *command, "--address", self.address, "-o", "json"]))


class Worker:
    """Its name is in its requests' path, and on its connections."""

    def __init__(self, name, flags, provider, cleanup):
        self.name, self.folder = name, tempfile.TemporaryDirectory()
        flags = [f"{it}&application_name={name}" if it.startswith("postgres://") else it for it in flags]
        with open(f"{self.folder.name}/log", "w") as log:
            self.process = subprocess.Popen([DEPUTIZE, "worker", *flags, *provider[:-1], f"{provider[-1]}/{name}"],
                                            cwd=self.folder.name, stdin=subprocess.DEVNULL, stderr=log)
        for step in self.folder.cleanup, self.process.wait, self.process.kill:
            cleanup(step)
        wait_until(lambda: "Ready" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()

    def log(self):
        return Path(self.folder.name, "log").read_text()
