"""Two versions of E2B's SDK, unpatched, that take turns in one process."""

import contextlib
import gc
import importlib
import sys

from support.client import artifact

VERSIONS = ("oldest", "newest")
# The packages in which the two differ.
OWN_PACKAGES = ("e2b", "wcmatch")

_resting: dict[str, dict] = {}


def sdk_folder(version):
    """Holds that version and all that it needs, so it also serves as a PYTHONPATH."""
    return artifact("e2b") / version


@contextlib.contextmanager
def sdk(version):
    """Gives the module `e2b`. Within the block, `import` finds this version."""
    folder = str(sdk_folder(version))
    sys.path.insert(0, folder)
    sys.modules.update(_resting.pop(version, {}))
    # The oldest deadlocks if a handle's open stream is collected while its HTTP pool is locked.
    if version == "oldest":
        gc.disable()
    try:
        yield importlib.import_module("e2b")
    finally:
        gc.collect()
        gc.enable()
        sys.path.remove(folder)
        own = [name for name in sys.modules if name.startswith(OWN_PACKAGES)]
        _resting[version] = {name: sys.modules.pop(name) for name in own}
