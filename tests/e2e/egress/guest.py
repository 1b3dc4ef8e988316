"""A real guest, driven as a StandIn is, and secrets for it to use."""

import contextlib
import json
import secrets

from egress.upstream import BANNER
from egress.world import ECHO_PORT
from support.sandbox import Sandbox

OWN_TRUST = "/usr/local/share/ca-certificates/berth.crt"
BEARER = ("--header", "Authorization: Bearer {}")


class Guest(Sandbox):
    """Its commands run as root. Tests share one, and replace its policy while it runs."""

    def allow(self, *rules, **policy):
        """Replaces its policy. Keywords are the other fields of a Policy."""
        self.client.http.put(f"{self.path}/policy", {"allow": rules, **policy})
        return self

    def curl(self, *args, trusting=OWN_TRUST, **options):
        """Reading the system's whole bundle takes seconds under emulation, so this does not."""
        command = ["curl", "-sS", "--max-time", 200, "--cacert", trusting, "--path-as-is"]
        return self.exec(*command, *args, **options)

    def fetch(self, *args, **options):
        """Returns the status, which is 0 if there was no response, and the body as text."""
        result = self.curl("-w", "\n%{http_code}", *args, check=False, **options)
        body, _, status = result.out.rpartition("\n")
        return int(status), body.strip()

    def statuses(self, *args, **options):
        """The status for each URL, from one curl, which reuses its connections."""
        result = self.curl("-w", "\nstatus %{http_code}\n", *args, check=False, **options)
        return [int(line[7:]) for line in result.out.splitlines() if line.startswith("status ")]

    def resolve(self, name):
        listed = self.exec("getent", "ahostsv4", name, check=False).out
        return sorted({line.split()[0] for line in listed.splitlines()})

    def is_greeted(self, host, port=ECHO_PORT):
        """Whether the Echo server's banner arrives."""
        script = f'read -r line </dev/tcp/{host}/{port} && echo "$line"'
        return self.exec("bash", "-c", script, check=False).stdout == BANNER

    def write(self, path, data):
        self.client.http.put(f"{self.path}/files", data=data, params={"path": path})

    @contextlib.contextmanager
    def running(self, script):
        """Yields the Popen of a bash script."""
        with self.client.spawn("exec", self, "--", "bash", "-c", script) as command:
            try:
                yield command
            finally:
                command.terminate()

    def audit(self, *flags):
        listed = self.client.berth("audit", "--json", "--sandbox", self, *flags).out
        return [json.loads(line) for line in listed.splitlines()]


class Vault(contextlib.ExitStack):
    """Sets secrets whose values are canaries, and removes them at the end of its `with` block."""

    def __init__(self, client):
        super().__init__()
        self.client = client

    def set(self, name, *flags, scope=(), suffix=""):
        """Takes the flags of `berth secret set`, and returns the value."""
        value = f"canary-{secrets.token_hex(12)}{suffix}"
        self.client.berth("secret", "set", name, *flags, *scope, input=value + "\n")
        self.callback(self.client.berth, "secret", "rm", name, *scope, check=False)
        return value


def pinned(name, address, *ports):
    """Flags that make curl use an address without looking the name up."""
    return [
        word for port in ports or (80, 443) for word in ("--resolve", f"{name}:{port}:{address}")
    ]


def hosts(world):
    return [seen.headers["Host"] for seen in world.requests]


def authorizations(world):
    return [seen.headers["Authorization"] for seen in world.requests]
