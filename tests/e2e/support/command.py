"""Runs programs on the host."""

import json
import shlex
import subprocess
from dataclasses import dataclass


@dataclass
class Result:
    code: int
    stdout: bytes
    stderr: bytes

    @property
    def out(self):
        """Standard output as text, without white space at its ends."""
        return self.stdout.decode(errors="replace").strip()

    @property
    def err(self):
        return self.stderr.decode(errors="replace").strip()

    @property
    def json(self):
        return json.loads(self.stdout)


def run(*argv, input=b"", check=True, timeout=300, **options):
    """Runs a program to its end. With `check`, a status other than 0 fails the test."""
    argv = [arg if isinstance(arg, bytes) else str(arg) for arg in argv]
    data = input.encode() if isinstance(input, str) else input
    done = subprocess.run(argv, input=data, capture_output=True, timeout=timeout, **options)
    result = Result(done.returncode, done.stdout, done.stderr)
    assert not check or result.code == 0, (
        f"{shlex.join(map(str, argv))[:500]} exited with {result.code}\n"
        f"stdout: {result.out[-2000:]}\nstderr: {result.err[-4000:]}"
    )
    return result
