"""Runs as root in a guest: takes the agent's port, and then does as its argument says."""

import contextlib
import ctypes
import fcntl
import itertools
import os
import socket
import sys
import time

PIDFD_GETFD = 438
SIOCGSKNS = 0x894C
AGENT_PORT = 7071
GARBAGE = [
    b"HTTP/1.1 200 OK\r\n\r\n",
    b"\x02\xff\xff\xff",
    b"\x02\x00\x00\x02\xff\xff",
    b"\x04\x00\x00\x00",
]

libc = ctypes.CDLL(None)


def agent_listener():
    agent = os.pidfd_open(1)
    for number in os.listdir("/proc/1/fd"):
        with contextlib.suppress(OSError, ValueError):
            found = socket.socket(fileno=libc.syscall(PIDFD_GETFD, agent, int(number), 0))
            if found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                return found
    raise SystemExit("the agent has no listener")


def take_port():
    original = agent_listener()
    libc.setns(fcntl.ioctl(original, SIOCGSKNS), 0)
    original.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    original.shutdown(socket.SHUT_RDWR)
    while True:
        try:
            return socket.create_server(("", AGENT_PORT))
        except OSError:
            time.sleep(0.1)  # a call that the agent is still serving holds the port


def babble(listener):
    for garbage in itertools.cycle(GARBAGE):
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(garbage)
            while connection.recv(4096):
                pass


def stall(listener):
    held = []
    while True:
        held.append(listener.accept()[0])
        held[-1].sendall(b"\x02\x00\xff\xff half a message")


def flood(listener):
    """Well-formed replies, and no end to them."""
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            for _ in range(1000):
                connection.sendall(b"\x02\x00\x00\x00" * 16384)


def field(number, data):
    """A protobuf field of bytes."""
    size, head = len(data), [number << 3 | 2]
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + data


def exaggerate(listener):
    """Replies that are each valid, and more than any real agent would say."""
    running = b"\x08\x01\x20\x01" + field(2, b"sh") + field(2, b"\x01" * 400_000)
    more = field(2, b"1")
    listings = iter([field(1, running) + more] * 8 + [b""])
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            opening = connection.recv(int.from_bytes(connection.recv(4)[1:]))
            reply = b""
            if b"ListProcesses" in opening:
                reply = next(listings, more)
            elif b"WriteFile" in opening:
                reply = field(2, b"/long" * 2000)
            connection.sendall(b"\x02" + len(reply).to_bytes(3) + reply + b"\x04\0\0\0")
            while connection.recv(4096):
                pass


globals()[sys.argv[1]](take_port())
