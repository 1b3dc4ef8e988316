"""A single-host Berth of a test's own."""

import contextlib
import os
import random
import shlex
import shutil
import signal
import socket
import tempfile
from pathlib import Path

from support import seed
from support.client import Client
from support.fault import Fault
from support.grpc_client import Grpc
from support.wait import wait_until

SERVICES = ("api", "vm", "network", "volume", "template", "credential")
SCRATCH = os.environ.get("BERTH_TEST_SCRATCH", "/var/tmp")
# All that a test or a benchmark takes from its caller's settings: how this host runs guests.
HOST_SETTINGS = {
    key: os.environ[key]
    for name in ("VMM", "FIRECRACKER", "JAILER", "QEMU", "SELF_TEST_TIMEOUT", "LOG_LEVEL")
    if (key := f"BERTH_{name}") in os.environ
}


# Abstract sockets, which keep a port from being given out again before its server has bound it.
CLAIMS = []


def free_port():
    """Below the ephemeral range, so that no client takes it while its server restarts."""
    for port in random.sample(range(20000, 32000), 100):
        with socket.socket() as probe, contextlib.ExitStack() as held, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            claim = held.enter_context(socket.socket(socket.AF_UNIX))
            claim.bind(f"\0berth-test-port-{port}")
            CLAIMS.append(claim.detach())
            return port
    raise OSError("found no free port")


def start_time(pid):
    """Tells a process from a later one with the same pid. None if there is no such process."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return None


class Stack(Client):
    """A `with` block brings it up, and at its end takes it down and removes its home.

    `settings` are environment variables for each command, and may be changed between a down() and
    an up(). With `netns`, a Namespace, the stack and its clients run in there.

    Under scripts/test or bench/run, the block begins with a copy of the seed if the settings allow.
    Calling up() without a block is always a first start.
    """

    # Those that may be running, whose logs are shown when a test fails.
    live: list["Stack"] = []

    def __init__(self, settings=None, *, home=None, netns=None):
        self.home = Path(home or tempfile.mkdtemp(prefix="berth-", dir=SCRATCH))
        self.netns = netns
        self.faults = self.home / "faults"
        self.faults.mkdir(parents=True, exist_ok=True)
        self.settings = {
            **HOST_SETTINGS,
            "BERTH_HOME": self.home,
            "BERTH_LISTEN": f"127.0.0.1:{free_port()}",
            "BERTH_FAULT_DIR": self.faults,
            "BERTH_DNS": "127.0.0.1",  # so that no gateway asks the host's resolvers
        } | (settings or {})
        self._channels = {}
        self._takes_seed = not home and seed.suits(settings or {})
        Stack.live.append(self)

    def __enter__(self):
        try:
            if self._takes_seed:
                seed.plant(self.home, start_once)
            self.up()
        except BaseException:
            print(self.logs())
            self.destroy()
            raise
        return self

    def __exit__(self, kind, *_):
        try:
            if kind:
                print(self.logs())
        finally:
            self.destroy()

    def settings_for_commands(self):
        return self.settings

    @property
    def url(self):
        return (self.home / "url").read_text().strip()

    @property
    def key(self):
        return (self.home / "admin.key").read_text().strip()

    def up(self, **options):
        return self.berth("up", timeout=900, **options)

    def down(self, *flags, **options):
        while self._channels:
            self._channels.popitem()[1].close()
        return self.berth("down", *flags, timeout=900, **options)

    def destroy(self):
        self.down("--discard")
        shutil.rmtree(self.home)
        Stack.live.remove(self)

    def exports(self):
        """What `berth env` prints, as a dict."""
        words = shlex.split(self.berth("env").out)
        return dict(word.split("=", 1) for word in words if word != "export")

    @property
    def run_dir(self):
        return Path(self.exports()["BERTH_VM_GRPC"].removeprefix("unix://")).parents[1]

    def grpc(self, service):
        """A client of one of SERVICES. That of the api sends the administrator's key."""
        if service not in self._channels:
            target = self.exports()[f"BERTH_{service.upper()}_GRPC"]
            self._channels[service] = Grpc(target, self.key if service == "api" else None)
        return self._channels[service]

    def psql(self, sql):
        """Runs SQL as the superuser, and returns a list of rows, each a list of strings."""
        output = self.run(*self.postgres_tool("psql"), "-XqAt", "-F", "\x1f", "-c", sql).out
        return [line.split("\x1f") for line in output.split("\n") if line]

    def pg_dump(self):
        return self.run(*self.postgres_tool("pg_dump")).stdout

    def postgres_tool(self, name):
        program = f"/usr/lib/postgresql/15/bin/{name}"  # Debian's wrapper takes longer than a query
        return [program, "-h", self.run_dir / "postgres", "-U", "postgres", "-d", "berth"]

    def redis(self, *command):
        """Runs a Redis command, and returns the lines of its reply."""
        path = self.run_dir / "redis/redis.sock"
        return self.run("redis-cli", "-e", "-s", path, *command).out.splitlines()

    def services(self):
        """The entries of `berth status`, by name."""
        listed = self.berth("status", "--json", check=False).json["services"]
        return {service["name"]: service for service in listed}

    def pid(self, name):
        """Of a service, "keeper", "postgres", "redis" or "supervisor", as it was last started."""
        return int(self._record(name)[0])

    def _record(self, name):
        """The pid, and the time at which that process began."""
        return (self.home / f"supervisor/{name}.pid").read_text().split()[:2]

    def kill(self, name, number=signal.SIGKILL, *, wait=True):
        """Signals a service and returns its pid, by default once another has taken its place."""
        recorded, began = self._record(name)
        pid = int(recorded)
        if start_time(pid) != began:
            raise ProcessLookupError(f"{name} has ended")
        os.kill(pid, number)
        if wait:
            self.wait_restarted(name, pid)
        return pid

    @contextlib.contextmanager
    def held_down(self, name):
        """Kills a service while the supervisor cannot start another."""
        self.kill("supervisor", signal.SIGSTOP, wait=False)
        pid = self.kill(name, wait=False)
        try:
            yield
        finally:
            self.kill("supervisor", signal.SIGCONT, wait=False)
            self.wait_restarted(name, pid)

    def wait_restarted(self, name, old_pid):
        wait_until(lambda: self.pid(name) != old_pid, f"{name} to be started again")
        self.wait_ready()

    def wait_ready(self):
        """Waits until every service is healthy and a create would succeed."""

        def ready():
            status = self.berth("status", "--json", check=False)
            return status.code == 0 and any(node["ready"] for node in status.json["nodes"])

        wait_until(ready, "the stack to be ready", timeout=300)

    def fault(self, name, action="fail"):
        """Arms a fault point, once, to "fail", "kill" or "hold"."""
        return Fault(self.faults, name, action)

    def log(self, name):
        return (self.home / f"logs/{name}.log").read_text(errors="replace")

    def logs(self, lines=20):
        """The end of every log."""
        return "\n".join(
            "\n".join([f"--- {path}", *self.log(path.stem).splitlines()[-lines:]])
            for path in sorted(self.home.glob("logs/*.log"))
        )


def start_once(home):
    """Leaves a home that is down, with `base` booted and no VM on record."""
    first = Stack({"BERTH_WARM_POOL": 0}, home=home)
    try:
        first.up()
        machines = "SELECT id FROM berth_api.machines"
        wait_until(lambda: not first.psql(machines), "the VM that booted the base to go")
    finally:
        first.down("--discard")
    Stack.live.remove(first)
