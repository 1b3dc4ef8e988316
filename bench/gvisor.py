"""gVisor, as a baseline."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import user
from figure import timed
from support import artifact, run


@contextmanager
def runner() -> Iterator[Callable[[], float]]:
    """Yields a trial: milliseconds to run the command on the root file system of `base`."""
    with tempfile.TemporaryDirectory(prefix="berth-bench-") as scratch:
        root = Path(scratch, "root")
        root.mkdir()
        run("tar", "-C", root, "-xf", artifact("rootfs") / "rootfs.tar", timeout=1800)
        options = [f"--root={scratch}", "--platform=ptrace", "--network=none", "--ignore-cgroups"]
        argv = ["runsc", *options, "do", f"--root={root}", "--cwd=/", *user.COMMAND]

        def trial() -> float:
            user.settle()
            return timed(lambda: run(*argv))

        yield trial
