"""What a user has: the CLI, curl and HTTP, pointed at one installation."""

import functools
import os
import subprocess
from pathlib import Path

from support.command import run
from support.http_client import Http

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ.get("BERTH_TEST_BIN", ROOT / "build/stage/bin"))


@functools.cache
def artifact(name):
    """The folder that one of scripts/recipes makes."""
    return Path(run(ROOT / "scripts/artifact", name, timeout=1800).out)


class Client:
    """Subclasses give `url` and `key`."""

    url: str
    key: str
    netns = None

    def settings_for_commands(self):
        return {"BERTH_URL": self.url, "BERTH_API_KEY": self.key}

    def environment(self, extra=None):
        """Nothing of the developer's own Berth or proxy is in it. A value of None unsets a name."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("BERTH_", "E2B_")) and not name.lower().endswith("_proxy")
        }
        merged = inherited | self.settings_for_commands() | (extra or {})
        return {name: str(value) for name, value in merged.items() if value is not None}

    @property
    def prefix(self):
        return self.netns.prefix if self.netns else []

    def run(self, *argv, env=None, **options):
        """Runs a program on the host, where it can reach this installation."""
        return run(*self.prefix, *argv, env=self.environment(env), **options)

    def berth(self, *args, **options):
        return self.run(BIN / "berth", *args, **options)

    def spawn(self, *args, env=None, **options):
        """Starts the CLI, by default with pipes for all three streams, and returns its Popen."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        argv = [*self.prefix, BIN / "berth", *map(str, args)]
        return subprocess.Popen(argv, env=self.environment(env), **(pipes | options))

    def curl(self, path, *args, **options):
        authorization = f"Authorization: Bearer {self.key}"
        return self.run("curl", "-sS", "-H", authorization, *args, self.url + path, **options)

    @property
    def http(self):
        return Http(self.url, self.key, self.netns)
