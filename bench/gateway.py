"""The egress gateway beside nginx and pgbench, from a client in a sandbox's place."""

import contextlib
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h2load
import nginx
import pgbench
from egress.guest import BEARER
from egress.stand_in import StandIn
from egress.world import NODE, WEB, World
from figure import MIB, Effort, Figure, alternate, cpu_seconds
from support import Result, Stack

NAME, ORIGIN_PORT, PROXY_PORT = "a.test", 9443, 9444
RULE = f"https://{NAME}:{ORIGIN_PORT}"
CONNECTIONS = 32
BULK_MIB = 512
REQUESTS = 30_000
ROUNDS = 7
IDLE_LIMIT_MIB = 3


@dataclass
class Way:
    """To the origin, through one of the two proxies."""

    run: Callable[..., Result]
    address: str
    port: int
    pid: int

    def fetch(self, path: str, count: int, connections: int) -> float:
        """Requests a second, by HTTP/1.1 over TLS."""
        load = ["-n", count, "-c", connections, f"--connect-to={self.address}"]
        report = self.run("h2load", "--h1", *load, f"https://{NAME}:{self.port}{path}").out
        return h2load.requests_a_second(report, count)

    def connect_ms(self, path: str) -> float:
        """For every connection to be made and to carry its first request."""
        return CONNECTIONS * 1000 / self.fetch(path, CONNECTIONS, CONNECTIONS)

    def keep_alive(self, path: str, count: int) -> float:
        """Requests a second after each connection's first, as pgbench leaves connecting out too."""
        whole_ms = count * 1000 / self.fetch(path, count, CONNECTIONS)
        return (count - CONNECTIONS) * 1000 / (whole_ms - self.connect_ms(path))


def compare(
    name: str, unit: str, rounds: int, ways: tuple[Way, Way], trial: Callable[[Way], float]
) -> Iterator[Figure]:
    """The speed, and the CPU time for the same work, which a busy machine disturbs less."""
    before = [cpu_seconds(way.pid) for way in ways]
    ours, theirs = map(statistics.median, alternate(rounds, *(partial(trial, way) for way in ways)))
    yield Figure(name, unit, ours, theirs, "nginx", 1, at_least=True)
    spent = [cpu_seconds(way.pid) - start for way, start in zip(ways, before, strict=True)]
    ours, theirs = (seconds * 1000 / (rounds + 1) for seconds in spent)
    yield Figure(f"{name}, CPU time of a round", "ms", ours, theirs, "nginx", None)


def connecting(ways: tuple[Way, Way], rounds: int) -> Figure:
    """nginx has its connections to the origin already, and the gateway opens one for each."""
    times = alternate(rounds, *(partial(way.connect_ms, "/small") for way in ways))
    ours, theirs = map(statistics.median, times)
    return Figure(f"gateway, {CONNECTIONS} new connections", "ms", ours, theirs, "nginx", None)


def injection(stack: Stack, client: StandIn, way: Way, effort: Effort) -> Figure:
    rounds, requests = effort.rounds(ROUNDS), effort.size(REQUESTS)
    stack.berth("secret", "set", "token", "--host", f"{NAME}:{ORIGIN_PORT}", *BEARER, input="value")
    client.allow(RULE, secrets=["token"])
    before = stack.http.get("/v1/audit:verify").json["records"]
    inject = partial(way.keep_alive, "/guarded", requests)
    commit = partial(pgbench.commits_a_second, stack, CONNECTIONS, effort)
    ours, theirs = map(statistics.median, alternate(rounds, inject, commit))
    recorded = stack.http.get("/v1/audit:verify").json["records"] - before
    assert recorded == (requests + CONNECTIONS) * (rounds + 1), recorded
    name = "gateway requests with a secret and its audit record"
    return Figure(name, "/s", ours, theirs, "pgbench's commits", 1, at_least=True)


def idle_memory(stack: Stack, client: StandIn, folder: Path) -> Figure:
    """After the load, and beside a second gateway, so that their code is shared as on a node."""
    with StandIn(stack, folder) as neighbour:
        neighbour.allow(RULE).curl(f"{RULE}/small")
        time.sleep(3)
        rollup = Path(f"/proc/{client.gateway_pid}/smaps_rollup").read_text()
    private = sum(int(size) for size in re.findall(r"Private_\w+:\s+(\d+) kB", rollup)) / 1024
    name = "private memory of an idle gateway"
    return Figure(name, "MiB", private, IDLE_LIMIT_MIB, "the limit", 1)


def start_nginx(held: contextlib.ExitStack, world: World, folder: Path) -> Way:
    """Starts the origin and the baseline. Either way, a request crosses two veth pairs."""
    identity = world.authority.issue("bench", [NAME])
    origin = nginx.running(world.internet, ORIGIN_PORT, identity, nginx.ORIGIN, folder=folder)
    held.enter_context(origin)
    values = {"origin": f"{WEB}:{ORIGIN_PORT}", "authority": world.authority.certificate}
    proxy = nginx.running(world.node, PROXY_PORT, identity, nginx.PROXY, name=NAME, **values)
    return Way(world.internet.run, NODE, PROXY_PORT, held.enter_context(proxy))


def measure(effort: Effort) -> Iterator[Figure]:
    rounds, bulk_mib = effort.rounds(ROUNDS), effort.size(BULK_MIB)
    with contextlib.ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="berth-bench-")))
        with (folder / "bulk").open("wb") as file:
            file.truncate(bulk_mib * MIB)
        world = held.enter_context(World(folder))
        settings = world.settings | {"BERTH_WARM_POOL": 0, "BERTH_FAULT_DIR": None}
        stack = held.enter_context(Stack(settings, netns=world.node))
        client = held.enter_context(StandIn(stack, folder)).allow(RULE)
        gateway = Way(client.run, WEB, ORIGIN_PORT, client.gateway_pid)
        ways = gateway, start_nginx(held, world, folder)

        def bulk(way: Way) -> float:
            return way.fetch("/bulk", 1, 1) * bulk_mib

        def small(way: Way) -> float:
            return way.keep_alive("/small", effort.size(REQUESTS))

        yield from compare("gateway throughput", "MiB/s", rounds, ways, bulk)
        yield from compare("gateway keep-alive requests", "/s", 3 * rounds, ways, small)
        yield connecting(ways, rounds)
        yield injection(stack, client, gateway, effort)
        yield idle_memory(stack, client, folder)
