"""From asking for a sandbox to its command's first output."""

import sys
import time
from collections.abc import Iterator

import docker
import gvisor
import pgbench
import user
from bare import BareRestore
from figure import Effort, Figure, alternate, timed
from support import Stack, run

POOL_SIZE = 2


def with_an_empty_pool(stack: Stack, effort: Effort) -> Figure:
    restore = BareRestore(stack)

    def ours() -> float:
        user.settle()
        return user.create_to_first_output(stack)

    def bare() -> float:
        user.settle()
        return restore.to_first_output()

    times, baseline = alternate(effort.rounds(30), ours, bare)
    name = "create to first output, empty pool"
    return Figure.of_times(name, times, "bare restore", baseline, 1.25)


def beside_space(ours: Figure) -> Iterator[Figure]:
    """SPACE's figures are from its own hardware, so they set no target."""
    yield Figure(f"{ours.name}, median", "ms", ours.value, 60, "SPACE, as published", None)
    p90 = ours.percentiles["p90"]
    yield Figure(f"{ours.name}, p90", "ms", p90, 89, "SPACE, as published", None)


def cold(stack: Stack, effort: Effort) -> Iterator[Figure]:
    """For a stack with no warm pool."""
    host = stack.grpc("vm").VmService.GetHost()
    print(f"guests run on {host.vmm}: {host.reason}", file=sys.stderr)
    yield (ours := with_an_empty_pool(stack, effort))
    if not host.emulated:
        yield from beside_space(ours)


def from_the_pool(stack: Stack, effort: Effort) -> Iterator[Figure]:
    def ours() -> float:
        user.settle()
        return user.create_to_first_output(stack)

    def in_docker() -> float:
        user.await_full_pool(stack, POOL_SIZE)
        user.settle()
        return timed(lambda: run("docker", "run", "--rm", image, *user.COMMAND))

    image = docker.image()
    with gvisor.runner() as in_gvisor:
        times, baseline, runsc = alternate(effort.rounds(30), ours, in_docker, in_gvisor)
    name = "create to first output, warm pool"
    yield Figure.of_times(name, times, "docker run --rm", baseline, 0.1)
    yield Figure.of_times(f"{name}, beside gVisor", times, "runsc do", runsc, None)


def the_call_alone(stack: Stack, effort: Effort) -> Iterator[Figure]:
    """A pool is slow to refill, so each call finds the machine at rest, and so must each insert."""

    def ours() -> float:
        user.await_full_pool(stack, POOL_SIZE)
        user.settle()
        with user.Session(stack) as session:
            started = time.perf_counter()
            sandbox = session.post("/v1/sandboxes", {})["id"]
            elapsed = time.perf_counter() - started
        user.delete(stack, sandbox)
        return elapsed * 1000

    def insert() -> float:
        user.await_full_pool(stack, POOL_SIZE)
        user.settle()
        return client.insert_ms()

    with pgbench.Client(stack) as client:
        trials = ours, insert, lambda: pgbench.commit_ms(stack)
        times, one, in_a_loop = alternate(effort.rounds(20), *trials)
    name = "the create call alone, warm pool"
    yield Figure.of_times(name, times, "one insert", one, 5)
    yield Figure.of_times(f"{name}, beside a loop", times, "an insert of 200", in_a_loop, None)


def measure(effort: Effort) -> Iterator[Figure]:
    with Stack({"BERTH_WARM_POOL": 0, "BERTH_FAULT_DIR": None}) as stack:
        yield from cold(stack, effort)
        stack.down()
        stack.settings["BERTH_WARM_POOL"] = POOL_SIZE
        stack.up()
        yield from from_the_pool(stack, effort)
        yield from the_call_alone(stack, effort)
