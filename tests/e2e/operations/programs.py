"""Services started by hand, in any order."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from operations.monitor import Monitor
from support import BIN, Namespace, run, wait_until
from support.stack import SCRATCH, free_port


class Programs:
    """They share a home. The network service has a namespace for its firewall rules."""

    def __init__(self, stores):
        self.home = Path(tempfile.mkdtemp(prefix="berth-alone-", dir=SCRATCH))
        self.netns = Namespace()
        self.settings = {
            "PATH": os.environ["PATH"],
            "BERTH_HOME": self.home,
            "BERTH_LISTEN": f"127.0.0.1:{free_port()}",
            "BERTH_DATABASE_URL": stores.database_url(),
            "BERTH_REDIS_URL": stores.redis_url(),
            "BERTH_DNS": "127.0.0.1",
            "BERTH_POOL_SIZE": "1G",
        }
        self.processes = {}
        self.to_clean = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        statuses = {name: self.stop(name) for name in reversed(list(self.processes))}
        for name in ("vm", "keeper", "network", "volume"):
            if name in self.to_clean:
                assert self.run(name, "--clean").code == 0
        self.netns.close()
        shutil.rmtree(self.home)
        assert statuses == dict.fromkeys(statuses, 0)

    def _command(self, name, settings):
        self.to_clean.add(name)
        prefix = self.netns.prefix if name == "network" else []
        env = {key: str(value) for key, value in (self.settings | settings).items()}
        return [*prefix, BIN / f"berth-{name}"], env

    def run(self, name, *flags, **settings):
        argv, env = self._command(name, settings)
        return run(*argv, *flags, env=env, check=False, timeout=120)

    def start(self, name, **settings):
        monitor = Monitor(self.netns if name == "network" else None)
        argv, env = self._command(name, {"BERTH_MONITOR_LISTEN": monitor.address} | settings)
        with (self.home / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(argv, env=env, stderr=log)
        return monitor

    def stop(self, name):
        process = self.processes.pop(name)
        process.terminate()
        return process.wait(120)

    def log(self, name):
        return (self.home / f"{name}.log").read_text()

    def wait_logged(self, name, text):
        def logged():
            assert self.processes[name].poll() is None, self.log(name)
            return text in self.log(name)

        try:
            wait_until(logged, f"{text!r} in the log")
        finally:
            print(self.log(name))
