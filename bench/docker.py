"""Docker, as a baseline."""

import atexit
import functools
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from support import artifact, run


@functools.cache
def image() -> str:
    """Of the same root file system as the template `base`. It lasts as long as the process."""
    name = f"berth-bench:{secrets.token_hex(4)}"
    run("docker", "import", artifact("rootfs") / "rootfs.tar", name, timeout=1800)
    os.sync()  # or writing it back would delay a commit that is being timed
    atexit.register(run, "docker", "rmi", name)
    return name


@contextmanager
def container() -> Iterator[str]:
    id = run("docker", "run", "--detach", "--network=none", image(), "sleep", 3600).out
    try:
        yield id
    finally:
        run("docker", "rm", "--force", id)
