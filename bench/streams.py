"""How much memory the services take to move far more data than they may hold."""

import itertools
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from figure import GIB, MIB, Effort, Figure
from support import SERVICES, Sandboxes, Stack

ALLOWED_MIB = 32


def memory_mib(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def growth(stack: Stack, name: str, move: Callable[[], int], size: int) -> Figure:
    """The most that any service's peak rises above what it held before."""
    pids = [stack.pid(service) for service in SERVICES]
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # starts the peak anew
    before = [memory_mib(pid, "VmRSS") for pid in pids]
    assert move() == size
    added = max(memory_mib(pid, "VmHWM") - rss for pid, rss in zip(pids, before, strict=True))
    name = f"memory added by {size // MIB:,} MiB {name}"
    return Figure(name, "MiB", added, ALLOWED_MIB, "the limit", 1)


def measure(effort: Effort) -> Iterator[Figure]:
    size = 128 * MIB if effort.quick else GIB
    with Stack({"BERTH_WARM_POOL": 0}) as stack, Sandboxes(stack) as sandboxes:
        sandbox = sandboxes.create()
        files, path = f"{sandbox.path}/files", {"path": "/big"}

        def upload() -> int:
            pieces = itertools.repeat(b"berth..." * (MIB // 8), size // MIB)
            return int(stack.http.put(files, data=pieces, params=path).json["size"])

        def download() -> int:
            with stack.http.open("GET", files, params=path) as body:
                return sum(map(len, iter(lambda: body.read(MIB), b"")))

        def read_slowly() -> int:
            total = 0
            with stack.spawn("exec", sandbox, "--", "cat", "/big") as command:
                while piece := command.stdout.read(MIB):
                    if total % (size // 4) == 0:
                        time.sleep(effort.size(3))
                    total += len(piece)
            return total

        yield growth(stack, "uploaded", upload, size)
        yield growth(stack, "downloaded", download, size)
        yield growth(stack, "of output to a slow reader", read_slowly, size)
