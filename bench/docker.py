"""Docker, as a baseline."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from support import artifact, run


@contextmanager
def image() -> Iterator[str]:
    """Of the same root file system as the template `base`."""
    name = f"berth-bench:{secrets.token_hex(4)}"
    run("docker", "import", artifact("rootfs") / "rootfs.tar", name, timeout=1800)
    try:
        yield name
    finally:
        run("docker", "rmi", name)


@contextmanager
def container() -> Iterator[str]:
    with image() as name:
        id = run("docker", "run", "--detach", "--network=none", name, "sleep", 3600).out
        try:
            yield id
        finally:
            run("docker", "rm", "--force", id)
