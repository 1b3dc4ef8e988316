"""The api service through Python's grpcio."""

import contextlib
import queue
import random

import grpc
import pytest
from grpc import StatusCode

from support import wait_until


@pytest.fixture
def api(stack):
    return stack.grpc("api")


@contextlib.contextmanager
def fails(code, cause=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == code
    assert cause in caught.value.details()


def test_the_main_job(api, sandboxes):
    box = sandboxes.adopt(api.SandboxService.CreateSandbox(env={"WHO": "grpc"}).id).id
    result = api.ProcessService.Run(sandbox_id=box, shell=b"echo $WHO; cat", stdin=b"\0\xff")
    assert (result.exit_code, result.stdout) == (0, b"grpc\n\0\xff")

    content = random.Random(1).randbytes(3 << 20)
    parts = [{"data": content[at : at + 100_000]} for at in range(0, len(content), 100_000)]
    written = api.FileService.WriteFile([{"sandbox_id": box, "path": b"/tmp/x"}, *parts])
    assert written.size == len(content)
    chunks = api.FileService.ReadFile(sandbox_id=box, path=b"/tmp/x")
    assert b"".join(chunk.data for chunk in chunks) == content

    events = list(api.ProcessService.Start(sandbox_id=box, argv=[b"cat", b"/tmp/x"]))
    assert [events[at].WhichOneof("event") for at in (0, -1)] == ["start", "exit"]
    assert b"".join(event.stdout for event in events) == content
    deleted = api.SandboxService.DeleteSandbox(sandbox_id=box)
    assert deleted.state == deleted.STATE_DELETED


def test_every_call_needs_a_key(api):
    services = [name for name in api.services() if name.startswith("berth.")]
    assert len(services) >= 5
    for name in services:
        for method in api.pool.FindServiceByName(name).methods:
            call = api.channel.unary_stream(f"/{name}/{method.name}")
            with fails(StatusCode.UNAUTHENTICATED):
                list(call(b"", timeout=60))


@pytest.mark.parametrize(
    ("method", "wire", "code", "cause"),
    [
        ("GetSandbox", b"\x0a\x06absent", StatusCode.NOT_FOUND, "absent"),
        ("GetSandbox", b"\x0a\x03a\x00b", StatusCode.INVALID_ARGUMENT, "sandbox_id"),
        ("GetSandbox", b"\x0a\x01\xff", StatusCode.INVALID_ARGUMENT, "UTF-8"),
        ("GetSandbox", b"\x0a\x09cut", StatusCode.INVALID_ARGUMENT, "SandboxRef"),
        ("ListSandboxes", b"\x18\x63", StatusCode.INVALID_ARGUMENT, "state"),
        ("Absent", b"", StatusCode.UNIMPLEMENTED, "Absent"),
    ],
)
def test_a_bad_request(api, method, wire, code, cause):
    call = api.channel.unary_unary(f"/berth.v1.SandboxService/{method}")
    with fails(code, cause):
        call(wire, metadata=list(api.metadata.items()), timeout=60)


def test_a_deadline_ends_the_call_and_not_the_command(api, shared_sandbox):
    box = shared_sandbox.id
    pid = api.ProcessService.Run(sandbox_id=box, argv=[b"sleep", b"900"], detach=True).pid
    with fails(StatusCode.DEADLINE_EXCEEDED):
        list(api.ProcessService.Attach(sandbox_id=box, pid=pid, timeout=1))
    assert api.ProcessService.Kill(sandbox_id=box, pid=pid).exit.signal == 9


def test_a_cancelled_download_reaches_the_guest(api, shared_sandbox):
    def is_open():
        return "/tmp/huge" in shared_sandbox.sh("ls -l /proc/[0-9]*/fd 2>/dev/null; :")

    shared_sandbox.sh("truncate -s 1T /tmp/huge")
    download = api.FileService.ReadFile(sandbox_id=shared_sandbox.id, path=b"/tmp/huge")
    next(download)
    assert is_open()
    download.cancel()
    wait_until(lambda: not is_open(), "the guest to close the file")


def test_an_upload_that_meets_its_deadline_writes_nothing(api, shared_sandbox):
    place = {"sandbox_id": shared_sandbox.id, "path": b"/tmp/half"}
    parts = queue.SimpleQueue()
    parts.put(place | {"data": b"half"})
    with fails(StatusCode.DEADLINE_EXCEEDED):
        api.FileService.WriteFile(iter(parts.get, None), timeout=2)
    parts.put(None)
    with fails(StatusCode.NOT_FOUND, "/tmp/half"):
        api.FileService.StatFile(place)
