"""Building a template, and creating from a large one."""

import os
import secrets
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import user
from figure import GIB, Effort, Figure, alternate, timed
from support import Sandboxes, Stack, run

DOCKERFILE = """\
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN seq 100000 > /numbers
"""
# No block is zeros and no two MiB are alike, but they compress, which spares the store.
FILL = """\
import mmap, os, sys
file = os.open("/large", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
piece = mmap.mmap(-1, 16 << 20)
piece.write(b"x" * len(piece))
for offset in range(0, int(sys.argv[1]), len(piece)):
    for at in range(0, len(piece), 1 << 20):
        piece[at : at + 8] = (offset + at).to_bytes(8)
    assert os.write(file, piece) == len(piece)
"""


def time_docker_build(folder: str) -> float:
    name = f"berth-bench:{secrets.token_hex(4)}"
    argv = ["/usr/bin/docker", "build", "--no-cache", "--network=none", "--tag", name, folder]
    elapsed = timed(lambda: run(*argv, env=os.environ | {"DOCKER_BUILDKIT": "1"}))
    run("docker", "rmi", name)
    return elapsed


def building(stack: Stack, effort: Effort) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Dockerfile").write_text(DOCKERFILE)
        shutil.copy("/bin/busybox", folder)

        def build() -> float:
            return timed(lambda: stack.berth("template", "build", "tiny", folder, timeout=900))

        first = build()
        again = statistics.median(build() for _ in range(effort.rounds(5)))
        yield Figure("rebuild with nothing changed", "ms", again, first, "the first build", 0.1)
        yield Figure("first build", "ms", first, time_docker_build(folder), "docker build", None)


def from_a_large_template(stack: Stack, effort: Effort) -> Figure:
    gib = 1 if effort.quick else 5
    if shutil.disk_usage(stack.home).free < 2 * gib * GIB:
        sys.exit(f"a template of {gib} GiB needs {2 * gib} GiB free in {stack.home.parent}")
    with Sandboxes(stack) as sandboxes:
        source = sandboxes.create()
        source.exec("python3", "-c", FILL, gib * GIB, timeout=1800)
        stack.berth("template", "save", "large", source, timeout=1800)

    def create(template: str) -> float:
        user.settle()
        return user.create_to_first_output(stack, template=template)

    large, base = alternate(effort.rounds(12), lambda: create("large"), lambda: create("base"))
    return Figure.of_times(f"create from a {gib} GiB template", large, "from base", base, 1.2)


def measure(effort: Effort) -> Iterator[Figure]:
    # With no warm pool, each create restores its template's base.
    with Stack({"BERTH_WARM_POOL": "0"}) as stack:
        yield from building(stack, effort)
        yield from_a_large_template(stack, effort)
