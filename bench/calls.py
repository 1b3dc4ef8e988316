"""Commands and files in a running sandbox, beside the same without Berth's services."""

import itertools
import socket
import statistics
import time
from collections.abc import Callable, Iterator

import docker
import user
from bare import BareAgent
from egress.stand_in import GATEWAY_IP
from figure import MIB, Effort, Figure, alternate, timed
from support import Sandbox, Sandboxes, Stack, run
from support.leaks import machine_of
from support.netns import inside

PIECE = b"berth..." * (MIB // 8)
PATH = "/big"


def namespace_of(stack: Stack, sandbox: Sandbox) -> str:
    return str(stack.home / "node/netns" / machine_of(stack, sandbox))


def commands(stack: Stack, sandbox: Sandbox, twin: Sandbox, effort: Effort) -> Iterator[Figure]:
    """An agent serves one host at a time, so the baseline has a sandbox of its own."""
    agent, namespace = BareAgent(stack), namespace_of(stack, twin)
    with docker.container() as container, user.Session(stack) as session:

        def ours() -> float:
            return timed(lambda: session.post(f"{sandbox.path}/commands", {"argv": user.COMMAND}))

        def straight() -> float:
            with inside(namespace):
                return timed(lambda: agent.run(to_the_end=True))

        def in_docker() -> float:
            return timed(lambda: run("docker", "exec", container, *user.COMMAND))

        times, bare = alternate(effort.rounds(200), ours, straight)
        yield Figure.of_times("a command", times, "straight to the agent", bare, 1.3)
        times, theirs = alternate(effort.rounds(40), ours, in_docker)
        yield Figure.of_times("a command, beside Docker", times, "docker exec", theirs, 1)


def drain(read: Callable[[int], bytes]) -> int:
    return sum(map(len, iter(lambda: read(MIB), b"")))


def files(stack: Stack, sandbox: Sandbox, effort: Effort) -> Iterator[Figure]:
    """The baseline is `cat` in the guest, on a connection to its own namespace."""
    mib, namespace = effort.size(64), namespace_of(stack, sandbox)
    url, path = f"{sandbox.path}/files", {"path": PATH}
    run("nsenter", f"--net={namespace}", "nft", "flush", "ruleset")
    with inside(namespace):
        listener = socket.create_server((GATEWAY_IP, 0))
    device = f"/dev/tcp/{GATEWAY_IP}/{listener.getsockname()[1]}"

    def raw(line: str, move: Callable[[socket.socket], object]) -> float:
        with stack.spawn("exec", sandbox, "--", "bash", "-c", line), listener.accept()[0] as guest:
            return timed(lambda: move(guest))

    def send(guest: socket.socket) -> None:
        for _ in range(mib):
            guest.sendall(PIECE)
        guest.shutdown(socket.SHUT_WR)
        guest.recv(1)

    def fresh(trial: Callable[[], float]) -> Callable[[], float]:
        """Neither side pays for removing the last file, or for writing it out."""

        def prepared() -> float:
            sandbox.sh(f"rm -f {PATH}; sync")
            time.sleep(0.2)
            return trial()

        return prepared

    def upload() -> float:
        return timed(lambda: stack.http.put(url, data=itertools.repeat(PIECE, mib), params=path))

    def download() -> float:
        with stack.http.open("GET", url, params=path) as body:
            return timed(lambda: drain(body.read))

    def rates(name: str, *trials: Callable[[], float]) -> Figure:
        times = alternate(effort.rounds(7), *trials)
        ours, theirs = (mib * 1000 / statistics.median(each) for each in times)
        return Figure(name, "MiB/s", ours, theirs, "raw TCP", 0.8, at_least=True)

    with listener:
        yield rates("upload", fresh(upload), fresh(lambda: raw(f"cat <{device} >{PATH}", send)))
        assert sandbox.sh(f"sync; stat -c %s {PATH}") == str(mib * MIB)
        yield rates(
            "download",
            download,
            lambda: raw(f"cat {PATH} >{device}", lambda guest: drain(guest.recv)),
        )


def measure(effort: Effort) -> Iterator[Figure]:
    settings = {"BERTH_WARM_POOL": 0, "BERTH_FAULT_DIR": None}
    with Stack(settings) as stack, Sandboxes(stack) as sandboxes:
        sandbox = sandboxes.create()
        yield from commands(stack, sandbox, sandboxes.create(), effort)
        yield from files(stack, sandbox, effort)
