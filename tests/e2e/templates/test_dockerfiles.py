"""Templates from a Dockerfile. tests/e2e/builder has many more Dockerfiles, built with no VM."""

import re

import pytest

from support import wait_until
from templates.builds import build, build_image, count_pooled
from templates.images import Image, busybox, entry, link, tar
from templates.ordinary import SHELL, as_from_windows
from templates.reference import describe, differences, docker_build

# Several builds in a row, each of which starts buildah many times under emulation.
pytestmark = pytest.mark.timeout(1800)

ORDINARY = (
    SHELL
    + """\
from shell as maker
ARG WORD=default
run --mount=type=cache,target=/cache mkdir /out && \\
    # a comment, and then a blank line

    echo $WORD > /out/word && ln -s word /out/link

FROM shell AS wanted
ENV A=1 PATH=/opt/x:/bin
COPY --chmod=0750 src /app/src
COPY --from=maker --chown=12:34 /out /app/its/made
ADD packed.tar.gz /app/unpacked/
SHELL ["/bin/ash", "-c"]
USER 12:34
WORKDIR /app/work
RUN umask 027 && echo $0 $A > mine

FROM shell
RUN exit 1
"""
)


def test_the_result_equals_that_of_docker_build(stack, sandboxes, context):
    flags = ["--build-arg", "WORD=given", "--target", "wanted"]
    files, defaults = docker_build(context(ORDINARY), *flags)
    assert files["app/work/mine"][1:4] == ((12, 34), 0o640, b"/bin/ash 1\n")

    build(stack, "ordinary", context(as_from_windows(ORDINARY)), *flags)
    sandbox = sandboxes.create("--template", "ordinary")
    packed = sandbox.exec("tar", "-cC", "/", "app", "bin", flags=["--user", "0"]).stdout
    assert differences(describe(packed), files) == []
    assert stack.http.get("/v1/templates/ordinary").json["defaults"] == defaults
    assert sandbox.exec("sh", "-c", "echo $A $PATH $PWD").out == "1 /opt/x:/bin /app/work"


@pytest.mark.long
def test_rebuilding_uses_the_cache_and_disturbs_no_sandbox(stack, sandboxes, context, tmp_path):
    parent = Image(
        tar(busybox(), link("bin/sh", "/busybox"), entry("old")),
        Env=["A=inherited"],
        WorkingDir="/srv",
    )
    build_image(stack, "parent", parent.as_docker_archive(), tmp_path)
    start = (
        "FROM parent\n"
        "RUN --mount=type=cache,target=/cache <<END\n"
        "echo $A $(cat /proc/sys/kernel/random/uuid) $(ls /cache) > made\n"
        "cp made /cache/kept\n"
        "END\n"
    )
    first = build(stack, "child", context(start), "--pool", 1).out
    running, suspended = (sandboxes.create("--template", "child") for _ in range(2))
    made = running.exec("/busybox", "cat", "made").out
    assert re.fullmatch(r"inherited [-0-9a-f]{36}", made)
    for each in (running, suspended):
        each.exec("sh", "-c", "echo memory > /dev/shm/note")
    stack.berth("suspend", suspended)
    wait_until(lambda: count_pooled(stack, first) == 1, "the template's pool")

    # The step before the one that fails is kept, as the next build shows.
    start += "RUN --mount=type=cache,target=/cache cp /cache/kept again && rm /old\n"
    failing = "\nRUN --network=none echo $(ls /sys/class/net) so''rry; exit 3\n"
    failed = build(stack, "child", context(start + failing), check=False)
    assert failed.code == 1
    assert re.search(r"line 8: RUN .* exit status 3; last output:\n.* lo sorry", failed.err)
    assert stack.http.get("/v1/templates/child").json["version"] == first

    second = build(stack, "child", context(start))
    assert second.err.count("Using cache") == 2
    wait_until(lambda: count_pooled(stack, first) == 0, "the old pool to go")
    wait_until(lambda: count_pooled(stack, second.out) == 1, "the new pool")
    new = sandboxes.create("--template", "child")
    assert new.show()["reason"] == "taken from the warm pool"
    assert new.exec("sh", "-c", "cat made again; test ! -e /old").out.split("\n") == [made, made]
    again = build(stack, "child", tmp_path / "context")
    assert (again.out, "Nothing has changed" in again.err) == (second.out, True)

    build(stack, "child", tmp_path / "context", "--no-cache", "--pool", 0)
    afresh = sandboxes.create("--template", "child").exec("/busybox", "cat", "made").out
    assert afresh != made and "kept" not in afresh

    for each in (running, suspended):
        assert each.show()["template_version"] == first
        seen = each.exec("sh", "-c", "cat made /dev/shm/note /old; test ! -e again").out
        assert seen.split("\n") == [made, "memory"]


@pytest.mark.long
def test_an_unsupported_instruction_is_named(stack, context):
    failed = build(stack, "unknown", context(SHELL + "frobnicate /\n"), check=False)
    assert failed.code == 1
    assert "line 4: the instruction FROBNICATE is not supported" in failed.err
