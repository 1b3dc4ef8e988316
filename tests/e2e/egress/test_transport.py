"""Each way that the gateway carries bytes, and what it makes of those that it cannot read."""

import contextlib
import hashlib
import http.client
import os
import socket
import socketserver
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from egress.grpc_peers import GRPC_PORT, converse
from egress.upstream import BANNER, Server
from egress.world import ECHO_PORT, WEB, WEB_V6
from support import wait_until

WAYS = {
    "plain": ["http://a.test"],
    "tls": ["--http1.1", "https://a.test"],
    "h2": ["--http2", "https://a.test"],
}
H2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
UPGRADE = (
    b"GET %s HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: %s\r\n"
    b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


def way_to(way, path):
    *flags, origin = WAYS[way]
    return [*flags, origin + path]


def read_response(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response.status, response.read()


def read_to_end(sock):
    return sock.makefile("rb").read()


@pytest.mark.parametrize("way", WAYS)
def test_requests_arrive_whole(guest, world, way, tmp_path):
    guest.allow("a.test")
    assert guest.fetch(*way_to(way, "/x%2fy?q=1")) == (200, "hello from a.test")
    assert world.requests[0].target == "/x%2fy?q=1"

    data = os.urandom(5_000_001)
    (tmp_path / "data").write_bytes(data)
    guest.curl("-T", tmp_path / "data", *way_to(way, "/sized"))
    guest.curl("-T", "-", *way_to(way, "/chunked"), input=data)
    assert [seen.sha256 for seen in world.requests[1:]] == [hashlib.sha256(data).hexdigest()] * 2
    assert guest.curl(*way_to(way, "/zeros?size=20000001")).stdout == bytes(20_000_001)
    assert "content-length: 5" in guest.curl("-I", *way_to(way, "/zeros?size=5")).out.lower()


@pytest.mark.parametrize("way", WAYS)
def test_an_event_is_passed_on_at_once_and_leaving_reaches_the_server(guest, world, way):
    left = threading.Event()
    events = world.routes["/events"]
    world.routes["/events"] = lambda web: (events(web), left.set())
    guest.allow("a.test")
    with guest.spawn("curl", "-sN", *way_to(way, "/events")) as curl:
        try:
            assert curl.stdout.readline() == b"data: first\n"
        finally:
            curl.kill()
    assert left.wait(60)


@pytest.mark.parametrize("way", WAYS)
def test_a_response_that_breaks_off_is_not_taken_for_whole(guest, world, way):
    def break_off(web):
        web.start(200, {"Transfer-Encoding": "chunked"})
        web.wfile.write(b"4\r\npart\r\n")
        web.close_connection = True

    def until_close(web):
        web.start(200, {"Connection": "close"})
        web.wfile.write(b"all of it")

    world.routes |= {"/broken": break_off, "/until-close": until_close}
    guest.allow("a.test")
    assert guest.curl(*way_to(way, "/broken"), check=False).code != 0
    assert guest.curl(*way_to(way, "/until-close")).out == "all of it"


def test_a_gigabyte_each_way_keeps_memory_flat(guest, world):
    guest.allow("a.test")
    guest.run("sh", "-c", "head -c 1G /dev/zero | curl -sSf -T - https://a.test/up")
    assert world.requests[0].size == 1 << 30
    slow_reader = "curl -sSf 'https://a.test/zeros?size=1073741824' | (sleep 1; wc -c)"
    assert guest.run("sh", "-c", slow_reader).out == str(1 << 30)
    assert guest.gateway_memory("VmHWM") < 32 << 20


def test_an_idle_gateway_is_small(guest):
    guest.allow("a.test")
    guest.curl("-Z", "https://a.test/zeros?size=3000000&n=[1-20]")
    wait_until(lambda: guest.gateway_memory("RssAnon") < 3 << 20, "memory to be given back", 30)


def test_many_streams_to_a_server_without_http2(guest, world):
    guest.allow("a.test")
    result = guest.curl("--http2", "-Z", "https://a.test/[1-150]")
    assert result.out.splitlines() == ["hello from a.test"] * 150
    assert len({seen.target for seen in world.requests}) == 150


def test_pipelined_requests_are_each_judged_and_survive_a_half_close(guest, world):
    guest.allow("a.test")
    sock = guest.connect(WEB, 80)
    for host in (b"a.test", b"b.test", b"a.test"):
        sock.sendall(b"GET /%s HTTP/1.1\r\nHost: %s\r\n\r\n" % (host, host))
    sock.shutdown(socket.SHUT_WR)
    lines = [line for line in read_to_end(sock).splitlines() if line.startswith(b"HTTP/")]
    assert [line.split()[1] for line in lines] == [b"200", b"403", b"200"]
    assert [seen.target for seen in world.requests] == ["/a.test"] * 2
    assert len(world.connections) == 1


def test_continue_and_trailers_are_relayed(guest, world):
    guest.allow("a.test")
    sock = guest.connect_tls(WEB, "a.test")
    sock.sendall(
        b"POST /echo-split HTTP/1.1\r\nHost: a.test\r\nExpect: 100-continue\r\n"
        b"Authorization: mine\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    assert sock.recv(100).startswith(b"HTTP/1.1 100 ")
    sock.sendall(b"2\r\nhi\r\n0\r\nX-Sum: 1\r\nHost: b.test\r\n\r\n")
    assert read_to_end(sock).endswith(b"\r\n0\r\nX-Echo: mine\r\n\r\n")
    assert (world.requests[0].body, world.requests[0].trailers) == (b"hi", [b"X-Sum: 1"])


def test_http_1_0_gets_no_chunks(guest):
    guest.allow("a.test")
    sock = guest.connect(WEB, 80)
    sock.sendall(b"GET /echo-split HTTP/1.0\r\nHost: a.test\r\n\r\n")
    assert read_to_end(sock).partition(b"\r\n\r\n")[2].startswith(b'{"target": "/echo-split"')


def test_a_server_that_closed_an_idle_connection_is_dialled_again(guest, world):
    def close_on_second(web):
        web.close_connection = getattr(web, "used", False)
        if not web.close_connection:
            web.reply(b"ok")
        web.used = True

    world.routes["/once"] = close_on_second
    guest.allow("a.test")
    sock = guest.connect(WEB, 80)
    for method, status in ((b"GET", 200), (b"GET", 200), (b"POST", 502)):
        sock.sendall(method + b" /once HTTP/1.1\r\nHost: a.test\r\n\r\n")
        assert read_response(sock)[0] == status
    assert [seen.method for seen in world.requests].count("POST") == 1


POST = b"POST / HTTP/1.1\r\nHost: a.test\r\n"
AMBIGUOUS = [
    POST + b"Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    POST + b"Content-Length: 0\r\nContent-Length: 1\r\n\r\nx",
    POST + b"Content-Length: \r\n\r\n",
    POST + b": empty\r\n\r\n",
    POST + b"X: a\r\n b\r\n\r\n",
    POST + b"X: a\nY: b\r\n\r\n",
    POST + b"Host: b.test\r\n\r\n",
    POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\nxx\r\n0\r\n\r\n",
    b"GET / HTTP/1.1\r\n\r\n",
    b"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: a.test@b.test\r\n\r\n",
    b"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n",
    b"get / HTTP/1.1\r\nHost: a.test\r\n\r\n",
]


def test_ambiguous_http_gets_400_and_a_close(guest, world):
    guest.allow("a.test")
    for request in AMBIGUOUS:
        sock = guest.connect(WEB, 80)
        sock.sendall(request)
        assert read_to_end(sock).startswith(b"HTTP/1.1 400 "), request
    sock = guest.connect(WEB, 80)
    sock.sendall(POST + b"X: " + b"x" * 70_000 + b"\r\n\r\n")
    assert read_to_end(sock).startswith(b"HTTP/1.1 431 ")
    assert world.connections == []

    sock = guest.connect(WEB, 80)
    sock.sendall(POST + b"Content-Length: 1\r\n\r\nx")
    assert read_response(sock)[0] == 200


def h2_frame(kind, flags, stream, payload=b""):
    return (
        len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload
    )


def h2_outcome(guest, *fields, path=b"/", body=None):
    """Sends one request, and returns "headers" or "reset" for what comes first on its stream."""
    pseudo = [(b":method", b"POST"), (b":scheme", b"https"), (b":authority", b"a.test")]
    block = b"".join(
        b"\0%c%s%c%s" % (len(name), name, len(value), value)
        for name, value in (*pseudo, (b":path", path), *fields)
    )
    frames = h2_frame(4, 0, 0) + h2_frame(1, 5 if body is None else 4, 1, block)
    frames += b"" if body is None else h2_frame(0, 1, 1, body)
    sock = guest.connect_tls(WEB, "a.test", alpn=["h2"])
    sock.sendall(H2_PREFACE + frames)
    reader = sock.makefile("rb")
    while (header := reader.read(9))[3] not in (1, 3, 7):
        reader.read(int.from_bytes(header[:3], "big"))
    return "headers" if header[3] == 1 else "reset"


def test_http2_cannot_smuggle_into_http1(guest, world):
    guest.allow("a.test")
    assert h2_outcome(guest, (b"x", b"a\r\nHost: b.test")) == "reset"
    assert h2_outcome(guest, (b"transfer-encoding", b"chunked")) == "reset"
    assert h2_outcome(guest, (b"", b"empty")) == "reset"
    assert h2_outcome(guest, path=b"/ HTTP/1.1") == "reset"
    assert h2_outcome(guest, (b"content-length", b"1"), body=b"xGET /") == "reset"
    assert world.requests == []

    assert h2_outcome(guest, (b"cookie", b"a=1"), (b"cookie", b"b=2"), body=b"x") == "headers"
    assert world.requests[0].headers.get_all("Cookie") == ["a=1; b=2"]


def test_websocket_echoes(guest):
    guest.allow("a.test")
    sock = guest.connect_tls(WEB, "a.test")
    sock.sendall(UPGRADE % (b"/websocket", b"websocket"))
    reader = sock.makefile("rb")
    assert reader.readline().startswith(b"HTTP/1.1 101 ")
    assert http.client.parse_headers(reader)["Upgrade"] == "websocket"
    for text in (b"one", b"two"):
        sock.sendall(b"\x81\x83\0\0\0\0" + text)
        assert reader.read(5) == b"\x81\x03" + text


@pytest.mark.parametrize("protocol", [b"websocket", b"h2c"])
def test_after_a_refused_upgrade_requests_are_still_judged(guest, world, protocol):
    guest.allow("a.test")
    sock = guest.connect(WEB, 80)
    sock.sendall(UPGRADE % (b"/", protocol))
    assert read_response(sock)[0] == 200
    sock.sendall(b"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n")
    assert read_response(sock)[0] == 403
    expected = "websocket" if protocol == b"websocket" else None
    assert [seen.headers["Upgrade"] for seen in world.requests] == [expected]


def test_raw_port_passes_a_banner_and_a_half_close(guest):
    guest.allow(f"a.test:{ECHO_PORT}")
    assert guest.resolve("a.test").addresses == [WEB]
    sock = guest.connect(WEB, ECHO_PORT)
    reader = sock.makefile("rb")
    assert reader.readline() == BANNER
    data = os.urandom(10_000_000)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR)))
        assert reader.read() == data + b"bye"


@pytest.mark.parametrize("rule", ["a.test", "passthrough a.test"])
def test_a_large_hello_may_come_in_pieces(guest, world, rule):
    guest.allow(rule)
    spliced = rule.startswith("passthrough")
    context = ssl.create_default_context(
        cafile=world.authority.certificate if spliced else guest.bundle
    )
    context.set_alpn_protocols([f"padding-{number:0200}" for number in range(10)] + ["http/1.1"])
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = context.wrap_bio(incoming, outgoing, server_hostname="a.test")
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.do_handshake()
    hello = outgoing.read()[5:]
    assert len(hello) > 2000

    sock = guest.connect(WEB, 443)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for start in range(0, len(hello), 100):
        piece = hello[start : start + 100]
        sock.sendall(b"\x16\x03\x01" + len(piece).to_bytes(2, "big") + piece)
    while not tls.version():
        incoming.write(sock.recv(65536) or pytest.fail("the connection closed"))
        with contextlib.suppress(ssl.SSLWantReadError):
            tls.do_handshake()


def test_a_server_with_only_ipv6_is_reached(guest, world):
    world.zone.records["v6.any.test"] = [WEB_V6]
    with world.internet.call(socket.create_server, (WEB_V6, 2222), family=socket.AF_INET6) as far:
        guest.allow("v6.any.test:2222")
        (stand_in,) = guest.resolve("v6.any.test").addresses
        guest.connect(stand_in, 2222).sendall(b"hi")
        far.settimeout(60)
        with far.accept()[0] as accepted:
            assert accepted.recv(2) == b"hi"


def test_grpc_streams_both_ways_and_keeps_its_status(guest, world):
    guest.allow(f"https://a.test:{GRPC_PORT}")
    assert converse(guest, world) == ["OUT_OF_RANGE enough", "UNIMPLEMENTED None"]


class Retiring(socketserver.StreamRequestHandler):
    """Speaks HTTP/2, and reads a request. The first gets GOAWAY, and any other 200."""

    def handle(self):
        self.rfile.read(len(H2_PREFACE))
        self.wfile.write(h2_frame(4, 0, 0) + h2_frame(4, 1, 0))
        body = b""
        while header := self.rfile.read(9):
            payload = self.rfile.read(int.from_bytes(header[:3], "big"))
            body += payload if header[3] == 0 else b""
            if header[3] in (0, 1) and header[4] & 1:
                self.server.bodies.append(body)
                away = h2_frame(7, 0, 0, self.server.last_stream.to_bytes(4, "big") + bytes(4))
                if len(self.server.bodies) == 1:
                    self.wfile.write(away)
                    return
                self.wfile.write(h2_frame(1, 5, int.from_bytes(header[5:], "big"), b"\x88"))


@pytest.mark.parametrize(
    ("port", "body", "last_stream", "status", "arrivals"),
    [(9001, "", 0, 200, 2), (9002, "order", 0, 200, 2), (9003, "order", 1, 502, 1)],
    ids=["the gateway repeats it", "the client repeats it", "it may have been acted on"],
)
def test_a_request_that_goaway_left_unprocessed_is_sent_again(
    guest, world, port, body, last_stream, status, arrivals
):
    tls = world.authority.context("h2", ["a.test"])
    tls.set_alpn_protocols(["h2"])
    server = world.serve(world.internet.call(Server, world, (WEB, port), Retiring, tls))
    server.bodies, server.last_stream = [], last_stream
    guest.allow(f"https://a.test:{port}")
    assert guest.fetch("--http2", "-d", body, f"https://a.test:{port}")[0] == status
    assert server.bodies == [body.encode()] * arrivals
