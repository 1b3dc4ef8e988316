"""The credential service alone, on a PostgreSQL of its own, as an integrator might run it."""

import contextlib
import os
import queue
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import grpc
import pytest

from support import BIN, run, wait_until
from support.fault import Fault
from support.grpc_client import Grpc
from support.stack import SCRATCH

POSTGRES_BIN = Path(run("pg_config", "--bindir").out)
AS_POSTGRES = {"user": "postgres", "cwd": "/"}
USUAL = {"host": "api.test", "port": 443, "method": "GET", "path": "/"}


def new_id():
    return "t" + secrets.token_hex(8)


def refusal(code, text):
    """A `with` block in which a call must fail with this status, and say this."""
    return pytest.raises(grpc.RpcError, match=rf"(?s)StatusCode\.{code}\b.*{text}")


class Postgres:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="berth-vault-", dir=SCRATCH))
        self.data = self.folder / "data"
        shutil.chown(self.folder, "postgres")
        run(POSTGRES_BIN / "initdb", "--no-sync", "-E", "UTF8", self.data, **AS_POSTGRES)
        self.start()

    def _control(self, *args):
        run(POSTGRES_BIN / "pg_ctl", "-D", self.data, "-l", self.data / "log", *args, **AS_POSTGRES)

    def start(self):
        self._control("-o", f"-c listen_addresses= -k {self.folder}", "start")

    def stop(self):
        self._control("-m", "fast", "stop")

    def destroy(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database):
        return f"postgresql://postgres@/{database}?host={self.folder}"


class Replica:
    """One berth-credential process."""

    def __init__(self, vault, settings=None):
        self.home = vault.folder / new_id()
        self.home.mkdir()
        self.log = self.home / "log"
        self.environment = {
            "PATH": os.environ["PATH"],
            "BERTH_HOME": str(self.home),
            "BERTH_RUN_DIR": str(self.home),
            "BERTH_FAULT_DIR": str(self.home),
            "BERTH_LOG_LEVEL": "debug",
            "BERTH_DATABASE_URL": vault.url,
            "BERTH_MASTER_KEY_FILE": str(vault.master_key),
        } | (settings or {})
        self.process = None
        self.clients = []

    def run(self, *args):
        return run(BIN / "berth-credential", *args, env=self.environment, check=False)

    def start(self):
        with self.log.open("ab") as log:
            program = [BIN / "berth-credential"]
            self.process = subprocess.Popen(program, env=self.environment, stderr=log)
        wait_until(self._is_serving, "the credential service to serve")
        names = ("credential", "injection")
        self.clients = [Grpc(f"unix://{self.home}/{name}/grpc.sock") for name in names]
        self.calls = self.clients[0].CredentialService
        self.injection = self.clients[1].InjectionService
        return self

    def _is_serving(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.run("--check").code == 0

    def stop(self):
        """Returns the exit status."""
        while self.clients:
            self.clients.pop().close()
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def fault(self, name, action="fail"):
        return Fault(self.home, name, action)


class Vault:
    """A new database and master key file, for any number of replicas."""

    def __init__(self, postgres):
        name = new_id()
        run("psql", postgres.url("postgres"), "-c", f"CREATE DATABASE {name}")
        self.url = postgres.url(name)
        self.folder = Path(tempfile.mkdtemp(dir=postgres.folder))
        self.master_key = self.folder / "master.key"
        self.replicas = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        running = [replica for replica in self.replicas if replica.process.poll() is None]
        assert [replica.stop() for replica in running] == [0] * len(running), self.logs()

    def start(self, settings=None):
        self.replicas.append(Replica(self, settings))
        return self.replicas[-1].start()

    def sql(self, statement, check=True):
        statement = f"SET search_path = berth_credential; {statement}"
        return run("psql", self.url, "-XqAt", "-c", statement, check=check)

    def tamper(self, statement):
        """Runs SQL as a superuser could, with triggers off."""
        self.sql(f"SET session_replication_role = replica; {statement}")

    def logs(self):
        return "".join(replica.log.read_text() for replica in self.replicas)


class Guest:
    """A sandbox of a new project, as the api and the network service speak of it."""

    def __init__(self, replica, **owner):
        self.replica = replica
        self.owner = {"org_id": new_id(), "project_id": new_id(), "sandbox_id": new_id()} | owner
        self.org = {"org_id": self.owner["org_id"]}
        self.project = self.org | {"project_id": self.owner["project_id"]}
        self.log_id = self.owner["project_id"]

    def sibling(self, replica=None):
        return Guest(replica or self.replica, **self.project)

    def store(self, value=b"value", *, name="token", owner=None, **fields):
        """By default, the project's bearer token for api.test."""
        form = {} if fields.keys() & {"basic", "query"} else {"header": "Authorization: Bearer {}"}
        secret = {"name": name, "value": value, "hosts": ["api.test"]} | form | fields
        return self.replica.calls.StoreSecret(
            owner=owner or self.project, caller={"key_id": "key1"}, secret=secret
        )

    def ask(self, *requests, secrets=("token",)):
        """The verdicts on requests that are USUAL but for what each says."""
        return self.replica.injection.Inject(
            sandbox=self.owner, secrets=secrets, requests=[USUAL | given for given in requests]
        ).verdicts

    @contextlib.contextmanager
    def stream(self, secrets=("token",)):
        """Gives a function like ask(), whose calls all go on one stream."""
        waiting = queue.SimpleQueue()
        replies = self.replica.injection.InjectStream(iter(waiting.get, None))
        subjects = iter([{"sandbox": self.owner, "secrets": secrets}])

        def ask(*requests, **fields):
            batch = {"requests": [USUAL | given for given in requests]}
            waiting.put(next(subjects, {}) | batch | fields)
            return next(replies).verdicts

        try:
            yield ask
        finally:
            waiting.put(None)

    def sent(self, secrets=("token",), **request):
        """What is added to one request, which must not be refused."""
        (verdict,) = self.ask(request, secrets=secrets)
        assert verdict.status == 0, verdict.reason
        return [(injection.name, injection.value) for injection in verdict.injections]

    def refuse(self, *hosts, omitted=0):
        refusals = [
            {"attempt": {"host": host, "port": 443}, "reason": "no rule", "rule": host}
            for host in hosts
        ]
        self.replica.calls.RecordRefusals(sandbox=self.owner, refusals=refusals, omitted=omitted)

    def records(self, **filter):
        page = self.replica.calls.ReadAudit(log_id=self.log_id, filter={"page_size": 1000} | filter)
        return list(page.records)

    def verify(self, known_hash=""):
        return self.replica.calls.CheckAudit(log_id=self.log_id, known_hash=known_hash)
