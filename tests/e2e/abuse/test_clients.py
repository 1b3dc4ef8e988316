"""Clients that dawdle, vanish or crowd. Others are served, and nothing is left behind."""

import contextlib
import resource

import pytest

from support import wait_until
from support.leaks import descriptors, resident_mib

SPARE_DESCRIPTORS = 20


@pytest.fixture
def clients(stack):
    """Opens a connection and sends it bytes. Once all are closed, the services must let go too."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    before = descriptors(stack)
    with stack.netns.entered(), contextlib.ExitStack() as held:

        def connect(text):
            socket = held.enter_context(contextlib.closing(stack.http.connect())).sock
            socket.sendall(text.format(key=stack.key).encode())
            return socket

        yield connect

    def released():
        return all(n <= before[name] + SPARE_DESCRIPTORS for name, n in descriptors(stack).items())

    wait_until(released, f"descriptors to fall to {before}")


def head(method, path, *headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: berth", "Authorization: Bearer {key}", *headers]
    return "\r\n".join([*lines, "", ""])


def test_slow_headers_hold_nobody_up(neighbour, clients):
    slow = [clients("GET /v1/sandboxes HTTP/1.1\r\nHost: berth\r\nX-Slow: ") for _ in range(500)]
    for socket in slow:
        socket.sendall(b"x")
    assert neighbour.sh("echo served") == "served"


def test_a_thousand_idle_readers_each_get_the_next_event(stack, sandbox, clients):
    def read_until(socket, text):
        seen = b""
        while text not in seen:
            piece = socket.recv(4096)
            assert piece, seen
            seen += piece

    before = resident_mib(stack)["api"]
    readers = [clients(head("GET", f"{sandbox.path}/events")) for _ in range(1000)]
    for socket in readers:
        read_until(socket, b'"running"')
    assert resident_mib(stack)["api"] - before < 0.25 * len(readers)
    assert sandbox.sh("echo served") == "served"
    stack.berth("pause", sandbox)
    for socket in readers:
        read_until(socket, b'"paused"')


def test_abandoned_streams_are_let_go(stack, sandbox, clients):
    sandbox.sh("truncate -s 1G /big; echo old >/kept")
    started = stack.berth("exec", sandbox, "--detach", "--", "sleep", 600).out
    before = resident_mib(stack)
    for _ in range(10):
        assert b" 200 " in clients(head("GET", f"{sandbox.path}/files?path=/big")).recv(64)
        clients(head("GET", f"{sandbox.path}/processes/{started}/events")).recv(64)
        clients(head("PUT", f"{sandbox.path}/files?path=/kept", "Content-Length: 9999") + "new")
    assert sandbox.sh("cat /kept") == "old"
    assert max(size - before[name] for name, size in resident_mib(stack).items()) < 64
