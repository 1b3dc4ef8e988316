"""What a guest may hold on to, and for how long."""

import os
import threading
import time

import pytest

from egress.upstream import BANNER
from egress.world import ECHO_PORT, WEB

# Set it to 600 to outlast the gateway's longest timeout too.
QUIET_SECONDS = int(os.environ.get("BERTH_TEST_QUIET_SECONDS", 0))
HEADERS, RST_STREAM = 1, 3


@pytest.mark.timeout(QUIET_SECONDS + 300)
def test_a_stalled_opening_is_dropped_and_a_quiet_stream_is_not(stand_ins, world):
    def two_events(web):
        def chunks():
            yield b"data: first\n\n"
            resume.wait()
            yield b"data: second\n\n"

        web.reply_in_chunks(chunks(), {"Content-Type": "text/event-stream"})

    resume = threading.Event()
    world.routes["/two"] = two_events
    guest = stand_ins().allow("a.test", f"{WEB}:{ECHO_PORT}")
    quiet = guest.connect_tls(WEB, "a.test")
    quiet.sendall(b"GET /two HTTP/1.1\r\nHost: a.test\r\n\r\n")
    lines = quiet.makefile("rb")
    assert b"data: first\n" in lines
    raw = guest.connect(WEB, ECHO_PORT)
    assert raw.recv(100) == BANNER

    stalled = []
    for opening in (b"", b"\x16\x03\x01\x10\x00\x01", b"GET / HTTP/1.1\r\nHost:") * 50:
        stalled.append(guest.connect(WEB, 443))
        stalled[-1].sendall(opening)
    assert stand_ins().allow("a.test").fetch("https://a.test")[0] == 200
    for sock in stalled:
        with pytest.raises(ConnectionResetError):
            sock.recv(1)

    time.sleep(QUIET_SECONDS)
    resume.set()
    assert b"data: second\n" in lines
    raw.sendall(b"ping")
    assert raw.recv(4) == b"ping"


def test_streams_on_one_connection_are_capped(guest, world):
    """This client ignores the limit that it is told."""
    block = b"\x82\x87\x04\x07/events\x01\x06a.test"
    requests = b"".join(
        len(block).to_bytes(3, "big") + b"\x01\x05" + stream.to_bytes(4, "big") + block
        for stream in range(1, 400, 2)
    )
    sock = guest.allow("a.test").connect_tls(WEB, "a.test", alpn=["h2"])
    sock.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\x04\0\0\0\0\0" + requests)
    reader, kinds = sock.makefile("rb"), []
    while kinds.count(HEADERS) + kinds.count(RST_STREAM) < 200:
        header = reader.read(9)
        kinds.append(header[3])
        reader.read(int.from_bytes(header[:3], "big"))
    assert kinds.count(HEADERS) == len(world.requests) == 128
