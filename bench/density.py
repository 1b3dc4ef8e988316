"""Many sandboxes on one node: how fast they come, and what they cost while idle."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import user
from bare import BareRestore
from figure import Effort, Figure, cpu_seconds, number, timed
from support import SERVICES, Stack, wait_until
from support.leaks import keepers_children

BURST = 50
ROUNDS = 3
SPARE_MIB = 5
SETTLE_SECONDS = 3


def at_once(actions: list[Callable[[], object]]) -> tuple[list[object], float]:
    """Their results, and how many were done a second."""
    with ThreadPoolExecutor(len(actions)) as threads:
        started = time.perf_counter()
        results = list(threads.map(lambda action: action(), actions))
        return results, len(actions) / (time.perf_counter() - started)


def shared_out_mib(pids: Iterable[object]) -> float:
    """Memory, with each shared page split among those that have it."""
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(number(r"Pss:\s+(\d+)", rollup) for rollup in rollups) / 1024


def stack_mib(stack: Stack) -> float:
    return shared_out_mib(
        [stack.pid("keeper"), *keepers_children(stack), *map(stack.pid, SERVICES)]
    )


def services_seconds(stack: Stack) -> float:
    return sum(cpu_seconds(stack.pid(service)) for service in SERVICES)


def bare_burst(stack: Stack, count: int, effort: Effort) -> tuple[float, float]:
    """Restores a second, and then the memory of each."""
    restore = BareRestore(stack)
    with ExitStack() as held:
        pids, rate = at_once([held.enter_context(restore.prepared()) for _ in range(count)])
        time.sleep(effort.size(SETTLE_SECONDS))
        return rate, shared_out_mib(pids) / count


def burst(stack: Stack, count: int) -> tuple[list[object], float]:
    def one() -> str:
        sandbox = user.create(stack)
        user.first_output(stack, sandbox)
        return sandbox

    return at_once([one] * count)


def bursts(stack: Stack, count: int, effort: Effort) -> tuple[Figure, float]:
    """Also gives a bare VMM's memory. The two take turns, each on an empty node."""
    ours, bare = [], []
    for _ in range(1 if effort.quick else ROUNDS):
        bare.append(bare_burst(stack, count, effort))
        time.sleep(effort.size(SETTLE_SECONDS))
        sandboxes, rate = burst(stack, count)
        ours.append(rate)
        for sandbox in sandboxes:
            user.delete(stack, str(sandbox))
        wait_until(lambda: not keepers_children(stack), "the VMs to end")
        time.sleep(effort.size(SETTLE_SECONDS))
    bare_rate, bare_mib = map(statistics.median, zip(*bare, strict=True))
    name, rate = f"a burst of {count} creates", statistics.median(ours)
    return Figure(name, "/s", rate, bare_rate, "bare restores", 0.8, at_least=True), bare_mib


def list_times(stack: Stack) -> list[float]:
    with user.Session(stack) as session:
        return [timed(partial(session.get, "/v1/sandboxes?page_size=5")) for _ in range(3000)]


def idle_cost(stack: Stack, sandboxes: list[object], effort: Effort) -> Figure:
    for sandbox in sandboxes:
        stack.http.post(f"/v1/sandboxes/{sandbox}:pause")
    time.sleep(effort.size(SETTLE_SECONDS))
    seconds, before = effort.size(30), services_seconds(stack)
    time.sleep(seconds)
    share = (services_seconds(stack) - before) / seconds * 100
    name = f"the services' share of a core, {len(sandboxes)} sandboxes paused"
    return Figure(name, "%", share, 1, "the limit", 1)


def measure(effort: Effort) -> Iterator[Figure]:
    count = effort.size(BURST)
    with Stack({"BERTH_WARM_POOL": 0, "BERTH_FAULT_DIR": None}) as stack:
        figure, bare_mib = bursts(stack, count, effort)
        yield figure
        before = stack_mib(stack)
        sandboxes = burst(stack, count)[0]
        time.sleep(effort.size(SETTLE_SECONDS))
        each = (stack_mib(stack) - before) / count
        limit = f"the bare VMM's and {SPARE_MIB} MiB"
        yield Figure("memory of an idle sandbox", "MiB", each, bare_mib + SPARE_MIB, limit, 1)

        sandboxes += burst(stack, count)[0]
        name = f"memory of {len(sandboxes)} idle sandboxes"
        yield Figure(name, "GiB", stack_mib(stack) / 1024, 24, "the limit", 1)
        yield idle_cost(stack, sandboxes, effort)

        many = list_times(stack)
        for sandbox in sandboxes[max(5, len(sandboxes) // 10) :]:
            user.delete(stack, str(sandbox))
        time.sleep(effort.size(SETTLE_SECONDS))
        name = f"listing, with {len(sandboxes)} sandboxes"
        yield Figure.of_times(name, many, "with a tenth", list_times(stack), 1.2)
