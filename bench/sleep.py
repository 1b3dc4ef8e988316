"""Suspend, wake and fork."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

import user
from figure import MIB, Effort, Figure, alternate, timed
from support import Sandbox, Stack

CHILDREN = 4
SMALL = {"memory_bytes": "512M", "disk_bytes": "10G"}
LARGE = {"memory_bytes": "5G", "disk_bytes": "100G"}


def changed_sandbox(stack: Stack, shape: dict[str, str]) -> Sandbox:
    """One that has written 20 MiB of random bytes to memory."""
    sandbox = Sandbox(stack, user.create(stack, **shape))
    sandbox.sh("head -c 20M /dev/urandom >/dev/shm/noise")
    user.settle()
    return sandbox


def store_size(stack: Stack) -> int:
    return sum(path.stat().st_size for path in (stack.home / "store").rglob("*") if path.is_file())


def stored_by_a_suspend(stack: Stack) -> Figure:
    sandbox = changed_sandbox(stack, {"memory_bytes": "2G"})
    before = store_size(stack)
    stack.http.post(f"{sandbox.path}:suspend")
    stored = (store_size(stack) - before) / MIB
    sandbox.delete()
    return Figure("stored by suspending 2 GiB", "MiB", stored, 20, "written by the guest", 3)


@dataclass
class Trials:
    """Each returns milliseconds, for a new sandbox of one size."""

    stack: Stack
    shape: dict[str, str]

    def __post_init__(self) -> None:
        self.wakes: list[float] = []
        self.standstills: list[float] = []

    def suspend(self) -> float:
        sandbox = changed_sandbox(self.stack, self.shape)
        elapsed = timed(lambda: self.stack.http.post(f"{sandbox.path}:suspend"))
        user.settle()
        started = time.perf_counter()
        self.stack.http.post(f"{sandbox.path}:wake")
        self.wakes.append((user.first_output(self.stack, sandbox.id) - started) * 1000)
        sandbox.delete()
        return elapsed

    def fork(self, count: int = 1) -> float:
        """Until every child has given output, for each child."""
        parent = changed_sandbox(self.stack, self.shape)
        started = time.perf_counter()
        forked = self.stack.http.post(f"{parent.path}:fork", {"count": count}).json
        children = [child["id"] for child in forked["sandboxes"]]
        ended = max(user.first_output(self.stack, child) for child in children)
        self.standstills.append(forked["paused_ms"])
        for sandbox in (parent.id, *children):
            user.delete(self.stack, sandbox)
        return (ended - started) * 1000 / count


def measure(effort: Effort) -> Iterator[Figure]:
    with Stack({"BERTH_WARM_POOL": 0, "BERTH_FAULT_DIR": None}) as stack:
        yield stored_by_a_suspend(stack)

        def create() -> float:
            user.settle()
            return user.create_to_first_output(stack)

        small, large = Trials(stack, SMALL), Trials(stack, LARGE)
        creates, suspends, large_suspends, forks, large_forks, litters = alternate(
            effort.rounds(10),
            create,
            small.suspend,
            large.suspend,
            small.fork,
            large.fork,
            lambda: small.fork(CHILDREN),
        )

    cold = "create with an empty pool"
    yield Figure.of_times("wake to first output", small.wakes[1:], cold, creates, 2)
    yield Figure.of_times("fork to first output, one child", forks, cold, creates, 2)
    yield Figure.of_times(f"fork to first output, each of {CHILDREN}", litters, cold, creates, 2)
    usual = "512 MiB and 10 GiB"
    yield Figure.of_times("suspend, 5 GiB and 100 GiB", large_suspends, usual, suspends, 1.5)
    yield Figure.of_times("fork, 5 GiB and 100 GiB", large_forks, usual, forks, 1.5)
    standstill = statistics.median(small.standstills)
    name = "parent stands still in a fork, 5 GiB and 100 GiB"
    yield Figure.of_times(name, large.standstills[1:], usual, [standstill], None)
