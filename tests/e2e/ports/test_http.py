"""HTTP, event streams and WebSockets through a port's URL."""

import http.client
import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.sync.client import connect

from ports.visitor import WEB_ON_SIX, has_file
from support import wait_until


@pytest.fixture(params=["https", "http"])
def either(request, site):
    return site if request.param == "https" else site.plain()


@pytest.mark.parametrize("method", ["GET", "PUT", "PROPFIND"])
def test_a_request_arrives_as_it_was_sent(either, method):
    path = "/a%2Fb/../c?x=1+2&y=%00"
    seen = either.request(method, path, data="é".encode(), headers={"X-Note": "a, b"}).json
    assert (seen["method"], seen["path"], seen["body"]) == (method, path, "é")
    headers = dict(seen["headers"])
    assert headers["X-Note"] == "a, b"
    assert headers["Host"] == headers["X-Forwarded-Host"] == either.host
    assert either.url.startswith(headers["X-Forwarded-Proto"] + "://")


def test_a_server_on_the_other_loopback_is_found(served, expose, site_of):
    expose(WEB_ON_SIX, public=True)
    assert site_of(served, WEB_ON_SIX).get("/six").json["path"] == "/six"


@pytest.mark.parametrize("chunked", [False, True])
def test_large_bodies_pass_both_ways(either, chunked):
    data = os.urandom(5_000_000)
    assert either.post("/echo", data=io.BytesIO(data) if chunked else data).body == data


def test_an_answer_before_the_end_of_the_request_is_kept(site):
    assert site.post("/refuse", data=bytes(20_000_000), expect=413).body == b"too large"


def test_one_connection_serves_many_requests(site):
    connection = site.connect()
    for method, size in [("GET", True), ("HEAD", False), ("GET", True)]:
        connection.request(method, "/")
        response = connection.getresponse()
        assert int(response.headers["Content-Length"]) > 0
        assert bool(response.read()) == size
        assert not response.will_close
    connection.close()


def test_requests_run_side_by_side(site):
    with ThreadPoolExecutor(16) as pool:
        paths = list(pool.map(lambda n: site.get(f"/{n}").json["path"], range(32)))
    assert paths == [f"/{n}" for n in range(32)]


def test_an_event_comes_before_the_next_is_written(either):
    with either.events("/events") as events:
        assert next(events).data == "1"
        either.get("/release")
        assert [event.data for event in events] == ["2"]


def test_a_client_that_leaves_is_gone_for_the_guest_too(either, served):
    served.sh("rm -f /tmp/left")
    with either.open("GET", "/hold") as response:
        assert response.readline() == b"held\n"
        assert not has_file(served, "/tmp/left")
    wait_until(lambda: has_file(served, "/tmp/left"), "the server to see the client go")


def test_a_websocket(either):
    url = either.url.replace("http", "ws", 1) + "/socket"
    with connect(url, ssl=either.context, proxy=None, open_timeout=120, close_timeout=120) as peer:
        assert peer.recv() == "hello"
        for message in ("é", os.urandom(300_000)):
            peer.send(message)
            assert peer.recv() == message
    assert peer.close_code == 1000


def test_headers_keep_their_order_and_lose_the_connections_own(site):
    answer = site.post(
        "/raw",
        data=b"HTTP/1.1 103 Early\r\nLink: x\r\n\r\nHTTP/1.1 418 Tea\r\nSet-Cookie: a=1\r\n"
        b"Set-Cookie: b=2\r\nEmpty:\r\nKeep-Alive: 5\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"2\r\nhi\r\n0\r\nLate: 1\r\n\r\n",
        expect=418,
    )
    assert answer.body == b"hi"
    assert answer.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert answer.headers["Empty"] == ""
    assert not {"Link", "Keep-Alive", "Late"} & set(answer.headers)


@pytest.mark.parametrize("status", [204, 304])
def test_a_status_with_no_body_has_none(site, status):
    raw = b"HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\n" % status
    assert site.post("/raw", data=raw, expect=status).body == b""


def test_nothing_follows_a_304_that_gives_no_length(site):
    connection = site.connect()
    connection.request("POST", "/raw", b"HTTP/1.1 304 X\r\n\r\n", {"Connection": "close"})
    head, _, rest = connection.sock.makefile("rb").read().partition(b"\r\n\r\n")
    connection.close()
    assert (head.split()[1], rest) == (b"304", b"")


def test_a_second_answer_reaches_no_later_request(site):
    connection = site.connect()
    twice = b"".join(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n" + n for n in (b"one", b"two"))
    connection.request("POST", "/raw", twice)
    assert connection.getresponse().read() == b"one"
    connection.request("POST", "/echo", b"mine")
    assert connection.getresponse().read() == b"mine"
    connection.close()


@pytest.mark.parametrize(
    ("raw", "complaint"),
    [
        (b"", "no answer"),
        (b"SSH-2.0-OpenSSH\r\n", "not HTTP"),
        (b"HTTP/1.1 200 OK\r\nA: " + b"a" * 40_000 + b"\r\n\r\n", "over 32 KiB"),
        (b"HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", "status 101"),
    ],
    ids=["silence", "ssh", "huge head", "unasked upgrade"],
)
def test_a_broken_answer_is_502(site, raw, complaint):
    assert complaint in site.post("/raw", data=raw, expect=502).json["message"]


@pytest.mark.parametrize(
    "rest", [b"Content-Length: 9\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
)
def test_a_body_that_is_cut_short_looks_so(site, rest):
    with pytest.raises(http.client.IncompleteRead):
        site.post("/raw", data=b"HTTP/1.1 200 OK\r\n" + rest)


def test_a_closed_port_and_a_missing_sandbox_are_told_apart(served, expose, site_of):
    expose(1234, public=True)
    closed = site_of(served, 1234).get("/", expect=502).json
    assert (closed["message"], closed["port"]) == (
        "The sandbox is running but port is not open",
        1234,
    )
    assert site_of("absent", 80).get("/", expect=502).json["message"] == "The sandbox was not found"
    site_of(served, 65536).get("/", expect=400)
