"""Bad requests get the right status and a message that names the cause, and make nothing."""

import contextlib
import http.client
import json

import pytest

from support import Stack

MIB = 1 << 20


@pytest.fixture(autouse=True)
def nothing_is_made(stack):
    def ids():
        return {sandbox["id"] for sandbox in stack.http.get("/v1/sandboxes").json["sandboxes"]}

    before = ids()
    yield
    assert ids() <= before


BAD_CREATES = {
    "cut short": (b'{"cpus": ', 400, "JSON"),
    "two values": (b"{} {}", 400, "JSON"),
    "not an object": (b"[]", 400, "object"),
    "not UTF-8": (b'{"template": "\xff"}', 400, "JSON"),
    "NUL": (rb'{"template": "a\u0000"}', 400, "template"),
    "repeated key": (b'{"cpus": 1, "cpus": 2}', 400, "duplicate"),
    "too deep": (b'{"env": ' + b"[" * 100 + b"]" * 100 + b"}", 400, "64"),
    "unknown field": (b'{"cpu": 1}', 400, "cpu"),
    "wrong type": (b'{"cpus": "many"}', 400, "cpus"),
    "negative": (b'{"cpus": -1}', 400, "cpus"),
    "no CPU": (b'{"cpus": 0}', 400, "cpus"),
    "too many CPUs": (b'{"cpus": 33}', 400, "32"),
    "too little memory": (b'{"memory_bytes": 1024}', 400, "memory"),
    "too much disk": (b'{"disk_bytes": "2T"}', 400, "disk"),
    "unknown template": (b'{"template": "absent"}', 404, "absent"),
}


@pytest.mark.parametrize(("body", "status", "cause"), BAD_CREATES.values(), ids=BAD_CREATES)
def test_a_bad_create(stack, body, status, cause):
    assert cause in stack.http.post("/v1/sandboxes", data=body, expect=status).error["message"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_have_one_mebibyte(stack, chunked):
    def send(size, expect):
        body = b'{"cpu": 1}'.ljust(size)
        return stack.http.post("/v1/sandboxes", data=[body] if chunked else body, expect=expect)

    assert "cpu" in send(MIB, 400).error["message"]
    assert "1 MiB" in send(MIB + 1, 413).error["message"]
    assert "1 MiB" in send(20 * MIB, 413).error["message"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/sandboxes/absent", 404, "absent"),
        ("/v1/sandboxes/absent/events", 404, "absent"),
        ("/v1/sandboxes/absent/files?path=/x", 404, "absent"),
        ("/v1/operations/absent", 404, "absent"),
        ("/v1/sandboxes/..%2F..%2Fnodes", (400, 404), "sandbox"),
        ("/v1/sandboxes/a%00b", 400, "sandbox_id"),
        ("/v1/sandboxes/a%ff", 400, "sandbox_id"),
        ("/v1/sandboxes/a%zz", 400, "hex"),
        ("/v1/sandboxes/a/processes/first", 400, "pid"),
        ("/v1/sandboxes/a/processes/4294967296", 400, "pid"),
        ("/v1/sandboxes?state=asleep", 400, "state"),
        ("/v1/sandboxes?page_size=1001", 400, "page_size"),
        ("/v1/sandboxes?page_token=nonsense", 400, "page_token"),
    ],
)
def test_a_bad_url(stack, path, status, cause):
    assert cause in stack.http.get(path, expect=status).error["message"]


@pytest.mark.parametrize(
    ("headers", "status", "cause"),
    [
        ({"Idempotency-Key": "k" * 2000}, 400, "idempotency-key"),
        ({"Idempotency-Key": "caf\xe9"}, 400, "ASCII"),
        ({"Berth-Project": "absent"}, 404, "absent"),
        ({"Content-Encoding": "gzip"}, 400, "Content-Encoding"),
        ({"X-Padding": "x" * 40000}, 431, "32768"),
    ],
    ids=["long key", "odd key", "project", "gzip", "long header"],
)
def test_a_bad_header(stack, headers, status, cause):
    response = stack.http.post("/v1/sandboxes", {}, headers=headers, expect=status)
    assert cause in response.error["message"]


@pytest.mark.parametrize(
    ("framing", "status"),
    [
        ("Content-Length: 5\r\nTransfer-Encoding: chunked", 400),
        ("Content-Length: 5\r\nContent-Length: 6", 400),
        ("Transfer-Encoding : chunked", 400),
        ("Transfer-Encoding: gzip, chunked", 501),
    ],
)
def test_ambiguous_framing_ends_the_connection(stack, framing, status):
    head = f"POST /v1/sandboxes HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {stack.key}\r\n"
    with contextlib.closing(stack.http.connect()) as connection:
        connection.sock.sendall(f"{head}{framing}\r\n\r\n0\r\n\r\n{head}\r\n".encode())
        response = http.client.HTTPResponse(connection.sock)
        response.begin()
        assert response.status == status
        assert json.load(response)["error"]["code"] == "invalid_argument"
        assert connection.sock.recv(1) == b""


def test_a_node_with_no_room_is_503():
    with Stack({"BERTH_MEMORY_CAPACITY": "2G"}) as small:
        response = small.http.post("/v1/sandboxes", {"memory_bytes": "3G"}, expect=503)
        assert int(response.headers["Retry-After"]) > 0
        assert "no room" in response.error["message"]
        assert small.http.get("/v1/sandboxes").json["sandboxes"] == []
