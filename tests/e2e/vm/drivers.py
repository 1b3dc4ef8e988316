"""Which drivers this host can run. One that seems able to is not excused if it then fails."""

import os
import re
from pathlib import Path

from support import BIN


def obstacle(name):
    """Why the driver is left out, or None."""
    chosen = os.environ.get("BERTH_TEST_VMMS")
    if chosen:
        return None if name in chosen.split(",") else "BERTH_TEST_VMMS does not name it"
    if name == "qemu-tcg":
        return None
    if not re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()):
        return "the CPU has neither vmx nor svm"
    if not Path("/dev/kvm").exists():
        return "there is no /dev/kvm"
    program = os.environ.get("BERTH_FIRECRACKER", BIN.parent / "share/berth/firecracker")
    if name == "firecracker" and not Path(program).exists():
        return f"there is no {program}; set BERTH_FIRECRACKER and BERTH_JAILER"
    return None


OBSTACLES = {name: obstacle(name) for name in ("qemu-tcg", "qemu", "firecracker")}
VMMS = [name for name, reason in OBSTACLES.items() if not reason]
LEFT_OUT = {name: reason for name, reason in OBSTACLES.items() if reason}
