"""`berth port`, and a port's part in a sandbox's sleep."""

import contextlib
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ports.visitor import ECHO, WEB
from support import wait_until


@contextlib.contextmanager
def forwarded(stack, sandbox, port, env=None):
    """Gives a function that connects, and the CLI's process."""
    with stack.spawn("port", sandbox, port, env=env) as process:
        try:
            host, local = process.stdout.readline().decode().split(":")
            assert host == "127.0.0.1"
            yield lambda: socket.create_connection((host, int(local)), timeout=300), process
        finally:
            process.terminate()


@pytest.fixture
def child(stack, served, sandboxes):
    """A copy of `served`, whose servers are running already."""
    return sandboxes.adopt(stack.berth("fork", served).out)


@pytest.mark.parametrize("tls", [False, True])
def test_bytes_flow_both_ways_at_once_and_each_side_ends_alone(stack, served, exports, tls):
    data = os.urandom(12_000_000)
    secure = {
        "BERTH_URL": f"https://api.{exports['E2B_DOMAIN']}",
        "BERTH_CA_FILE": exports["SSL_CERT_FILE"],
    }
    with (
        forwarded(stack, served, ECHO, secure if tls else None) as (dial, _),
        dial() as peer,
        ThreadPoolExecutor() as pool,
    ):
        received = pool.submit(peer.makefile("rb").read)
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        assert received.result() == b"hello\n" + data + b"bye\n"


def test_a_port_with_no_server_resets_the_connection(stack, served):
    with forwarded(stack, served, 1234) as (dial, process):
        with pytest.raises(ConnectionResetError), dial() as peer:
            peer.recv(1)
        assert b"nothing listens on port 1234" in process.stderr.readline()


def test_bad_arguments_are_named(stack, served):
    assert "absent" in stack.berth("port", "absent", 80, check=False).err
    assert "1 to 65535" in stack.berth("port", served, 0, check=False).err
    stack.http.get(f"{served.path}/ports/{ECHO}:connect", expect=426)


def test_connections_leave_nothing_behind(stack, served):
    def held():
        return served.sh(f"ss -Htn state established state close-wait '( sport = {ECHO} )'")

    with forwarded(stack, served, ECHO) as (dial, process), contextlib.ExitStack() as peers:
        for _ in range(5):
            assert peers.enter_context(dial()).recv(6) == b"hello\n"
        assert len(held().splitlines()) == 5
        process.kill()
        wait_until(lambda: not held(), "the guest's connections to end")


def test_a_fork_is_closed_and_only_a_permitted_request_wakes_it(stack, site, child, site_of):
    stack.berth("suspend", child)
    site_of(child, WEB).get("/", expect=403)
    assert child.state == "suspended"
    assert site_of(child, WEB, stack.key).get("/awake").json["path"] == "/awake"
    assert child.state == "running"


def test_a_connection_keeps_a_sandbox_awake_and_outlasts_a_checkpoint(stack, child):
    with forwarded(stack, child, ECHO) as (dial, _):
        with dial() as peer:
            assert peer.recv(6) == b"hello\n"
            stack.berth("checkpoint", "rm", stack.berth("checkpoint", child).out)
            stack.http.patch(child.path, {"idle_seconds": 2})
            time.sleep(6)
            assert child.state == "running"
            peer.sendall(b"still")
            assert peer.recv(5) == b"still"
        wait_until(lambda: child.state == "suspended", "the idle timer")

        with dial() as peer:
            assert peer.recv(6) == b"hello\n"
            stack.berth("rm", child)
            with pytest.raises(ConnectionResetError):
                peer.recv(1)
