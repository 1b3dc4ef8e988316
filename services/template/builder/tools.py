"""Runs programs in the builder. What they say goes to standard error, which is the build's log."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# A protobuf message, as JSON.
Message = dict[str, Any]

KIT = Path(__file__).parent
WORK = Path("/var/lib/build")
STORAGE = WORK / "storage"
SCRATCH = WORK / "scratch"

BUILDAH = KIT / "bin/buildah"
POLICY = f"--signature-policy={KIT}/etc/policy.json"
ENVIRONMENT = os.environ | {
    "BUILDAH_RUNTIME": f"{KIT}/runtime",
    "GOGC": "400",  # buildah starts about ten brief copies of itself for each step
    "CONTAINERS_CONF": f"{KIT}/etc/containers.conf",
    "CONTAINERS_REGISTRIES_CONF": f"{KIT}/etc/registries.conf",
    "CONTAINERS_STORAGE_CONF": f"{KIT}/etc/storage.conf",
}


class BuildError(Exception):
    """Why the build failed, in words for its user."""


def install_libraries() -> None:
    """Where the loader looks, since buildah starts copies of itself with an empty environment."""
    for library in (KIT / "lib").iterdir():
        link = Path("/usr/lib/x86_64-linux-gnu", library.name)
        link.unlink(missing_ok=True)
        link.symlink_to(library)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(purpose: str, *argv: str | Path) -> str:
    """Returns what the program printed. `purpose` completes "could not"."""
    done = subprocess.run(argv, env=ENVIRONMENT, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        say(done.stderr.rstrip())
        raise BuildError(f"could not {purpose}: {done.stderr.strip()[-700:]}")
    return done.stdout.strip()


def follow(*argv: str | Path) -> Iterator[str]:
    """Yields each line of a program's output as it is logged, and raises if the program fails."""
    with subprocess.Popen(
        argv,
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as program:
        assert program.stdout
        while line := program.stdout.readline(65536):
            sys.stderr.buffer.write(line)
            sys.stderr.buffer.flush()
            yield line.decode(errors="replace").rstrip()
    if program.returncode != 0:
        raise subprocess.CalledProcessError(program.returncode, argv)
