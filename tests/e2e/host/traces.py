"""What a home holds on the host, found without Berth's help."""

import contextlib
import os
from pathlib import Path

from support import run


def processes():
    """Each live process's parent and start time, by pid."""
    found = {}
    for stat in (folder / "stat" for folder in Path("/proc").iterdir() if folder.name.isdigit()):
        with contextlib.suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if fields[0] != "Z":
                found[int(stat.parent.name)] = (int(fields[1]), fields[19])
    return found


def family(root):
    """A process and all below it, each as its pid and start time."""
    everyone = processes()
    pids = [root]
    for pid in pids:
        pids.extend(child for child, (parent, _) in everyone.items() if parent == pid)
    return {(pid, everyone[pid][1]) for pid in pids}


def survivors(members):
    return members & {(pid, started) for pid, (_, started) in processes().items()}


def cgroups(members):
    """The folders of the cgroups that Berth made for these processes."""
    names = set()
    for pid, _ in members:
        with contextlib.suppress(OSError):
            parts = Path(f"/proc/{pid}/cgroup").read_text().replace("\n", "/").split("/")
            names.update(part for part in parts if part.startswith("berth-"))
    return [Path(path) for path, _, _ in os.walk("/sys/fs/cgroup") if Path(path).name in names]


def mounts(home):
    """The pool and the pinned namespaces."""
    listed = run("findmnt", "--list", "--json", "--output", "TARGET").json["filesystems"]
    return [each["target"] for each in listed if each["target"].startswith(f"{home}/")]


def loop_devices(home):
    return run("losetup", "--associated", home / "node/pool.img").out.splitlines()


def running_programs(home):
    """Berth's own programs whose environment names this home."""
    found = []
    for pid in processes():
        with contextlib.suppress(OSError):
            if f"BERTH_HOME={home}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(pid)
    return found
