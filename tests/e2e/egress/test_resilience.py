"""Limits, crashes, and a company's proxy."""

import base64
import contextlib
import os
import select
import signal
import socket
import socketserver
import time

import pytest

from egress import dns
from egress.upstream import BANNER, Server
from egress.world import ECHO_PORT, OTHER, WEB
from support import wait_until

PROXY_PORT = 3128


def open_echo(guest):
    sock = guest.connect(WEB, ECHO_PORT)
    assert sock.recv(100) == BANNER
    return sock


def echoes(sock):
    sock.sendall(b"ping")
    return sock.recv(4) == b"ping"


def test_connections_are_limited_for_each_sandbox(stand_ins):
    rule = f"{WEB}:{ECHO_PORT}"
    greedy = stand_ins().allow(rule, max_connections=100, ceilings=[{"max_connections": 5}])
    neighbour = stand_ins().allow(rule)
    held = [open_echo(greedy) for _ in range(5)]
    with pytest.raises(ConnectionResetError):
        open_echo(greedy)
    assert all(echoes(sock) for sock in (*held, open_echo(neighbour)))

    held[0].shutdown(socket.SHUT_WR)
    assert held[0].makefile("rb").read() == b"bye"
    assert echoes(open_echo(greedy))


def test_an_absent_policy_closes_an_open_network(stack, guest):
    assert guest.allow("a.test").resolve("a.test").addresses == [WEB]
    pid = stack.pid("network")
    guest.network.SetPolicy(network_id=guest.id, **guest.owner)
    assert guest.resolve("a.test").addresses == []
    assert guest.allow("a.test").fetch("http://a.test")[0] == 200
    assert stack.pid("network") == pid


def test_bandwidth_is_shared_by_a_sandboxs_connections(guest):
    guest.allow("a.test", max_bytes_per_second=1 << 20)
    began = time.monotonic()
    result = guest.curl("-Z", "http://a.test/zeros?size=500000&n=[1-4]")
    assert result.stdout == bytes(2_000_000)
    assert time.monotonic() - began > 1.7

    began = time.monotonic()
    guest.curl("-T", "-", "https://a.test/up", input=bytes(2_000_000))
    assert time.monotonic() - began > 1.7


def test_a_gateway_outlives_the_service_and_obeys_the_next(stack, guest):
    guest.allow(f"{WEB}:{ECHO_PORT}", "a.test")
    sock, pid = open_echo(guest), guest.gateway_pid
    stack.kill("network")
    assert echoes(sock)
    assert guest.fetch("https://a.test")[0] == 200

    guest.allow("b.test")
    with pytest.raises(ConnectionResetError):
        sock.recv(1)
    assert guest.fetch("https://b.test")[0] == 200
    assert guest.gateway_pid == pid


def test_a_dead_gateway_means_no_network_until_it_is_replaced(stack, guest, world):
    guest.allow("a.test").fetch("http://a.test")
    pid = guest.gateway_pid
    world.reset()
    stack.kill("network", signal.SIGSTOP, wait=False)
    try:
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "the gateway to die")
        with pytest.raises(ConnectionRefusedError):
            guest.connect(WEB, 80)
    finally:
        stack.kill("network", signal.SIGCONT, wait=False)
    assert world.connections == []
    wait_until(lambda: guest.fetch("https://a.test")[0] == 200, "a new gateway")
    assert guest.fetch("--resolve", f"b.test:80:{OTHER}", "http://b.test")[0] == 403


class Proxy(socketserver.StreamRequestHandler):
    """Notes each request's head, and passes on to WEB whatever its host."""

    rbufsize = 0

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        self.server.heads.append(head.decode())
        method, target, _ = head.split(maxsplit=2)
        port = int(target.rpartition(b":")[2]) if method == b"CONNECT" else 80
        with socket.create_connection((WEB, port)) as far:
            if method == b"CONNECT":
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                far.sendall(head + b"\r\n")
            other = {self.request: far, far: self.request}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@contextlib.contextmanager
def network_settings(stack, settings):
    conf = stack.home / "berth.conf"
    conf.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    try:
        stack.kill("network")
        yield
    finally:
        conf.unlink()
        stack.kill("network")


def test_going_through_a_companys_proxy(stack, guest, world):
    proxy = world.serve(world.internet.call(Server, world, (OTHER, PROXY_PORT), Proxy))
    proxy.heads = []
    settings = {
        "BERTH_HTTPS_PROXY": f"http://me:p%40ss@{OTHER}:{PROXY_PORT}/",
        "BERTH_NO_PROXY": "localhost,.b.test",
    }
    with network_settings(stack, settings):
        guest.allow("a.test", "b.test", "private.test", "*.any.test")
        for url in ("https://a.test", "http://a.test/x", "https://b.test", "https://far.any.test"):
            assert guest.fetch(url)[0] == 200, url
        assert guest.resolve("private.test").code == dns.NXDOMAIN
        assert guest.fetch("--resolve", f"private.test:443:{WEB}", "https://private.test")[0] == 403

    assert [head.split(" HTTP/")[0] for head in proxy.heads] == [
        "CONNECT a.test:443",
        "GET http://a.test/x",
        "CONNECT far.any.test:443",
    ]
    login = f"Proxy-Authorization: Basic {base64.b64encode(b'me:p@ss').decode()}\r\n"
    assert all(login in head for head in proxy.heads)
