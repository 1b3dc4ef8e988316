"""A home that has been through its first start, for a run's other stacks to begin as copies of.

That start makes a database, stores `base` and boots it, which is slow under emulation. The copies
share the master key and the administrator's key. Each makes its own certificates.
"""

import fcntl
import os
import tempfile
from pathlib import Path

from support.command import run

FOLDER = os.environ.get("BERTH_TEST_SHARED")
# A first start leaves the same state whatever these are.
HARMLESS = {
    f"BERTH_{name}"
    for name in (
        *("WARM_POOL", "MEMORY_CAPACITY", "DNS", "UPSTREAM_CA", "PRIVATE_RANGES"),
        *("LISTEN", "DOMAIN", "HTTPS_CERT", "HTTPS_KEY", "FAULT_DIR", "API_MONITOR_LISTEN"),
    )
}
NOT_COPIED = {"domain", "faults", "local-ca", "logs", "supervisor", "url"}


def suits(settings):
    return bool(FOLDER) and settings.keys() <= HARMLESS


def plant(home, fill):
    """Copies the seed into `home`. The first caller of a run makes it, by `fill(folder)`."""
    seed = Path(FOLDER, "home")
    with open(Path(FOLDER, "lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not seed.exists():
            draft = Path(tempfile.mkdtemp(dir=FOLDER))
            fill(draft)
            draft.rename(seed)
    run("cp", "--archive", *(path for path in seed.iterdir() if path.name not in NOT_COPIED), home)
    # The kernel would take two pools with one id for the same file system.
    run("btrfstune", "-f", "-u", home / "node/pool.img")
