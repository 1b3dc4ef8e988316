"""Just enough DNS for a server that notes what it is asked, and a client."""

import socket
import socketserver
import struct
from dataclasses import dataclass

TYPES = {"A": 1, "CNAME": 5, "TXT": 16, "AAAA": 28, "HTTPS": 65}
NOERROR, FORMERR, SERVFAIL, NXDOMAIN = 0, 1, 2, 3
TRUNCATED = 0x0200


def encode_name(name):
    """Takes text, or a list of labels as bytes."""
    labels = [part.encode() for part in name.split(".") if part] if isinstance(name, str) else name
    return b"".join(bytes([len(label)]) + label for label in labels) + b"\0"


def skip_name(data, at):
    while 0 < data[at] < 0xC0:
        at += 1 + data[at]
    return at + (2 if data[at] else 1)


def build_query(name, kind="A"):
    header = struct.pack("!6H", 0x1234, 0x0100, 1, 0, 0, 0)
    return header + encode_name(name) + struct.pack("!HH", TYPES[kind], 1)


@dataclass
class Reply:
    code: int
    truncated: bool
    records: list[bytes]

    @property
    def addresses(self):
        return [socket.inet_ntoa(record) for record in self.records]

    @classmethod
    def parse(cls, data):
        _, flags, questions, answers = struct.unpack_from("!4H", data)
        at = skip_name(data, 12) + 4 if questions else 12
        records = []
        for _ in range(answers):
            at = skip_name(data, at) + 10
            (size,) = struct.unpack_from("!H", data, at - 2)
            records.append(data[at : at + size])
            at += size
        return cls(flags & 0xF, bool(flags & TRUNCATED), records)


class Zone:
    """`records` maps a name to its addresses, "CNAME target" or "TXT text". `asked` lists names."""

    def __init__(self):
        self.records = {}
        self.asked = []

    def _answers(self, name, kind):
        for value in self.records.get(name, []):
            word, _, rest = value.partition(" ")
            if word == "CNAME":
                found, data = "CNAME", encode_name(rest)
            elif word == "TXT":
                found, data = "TXT", bytes([len(rest)]) + rest.encode()
            elif ":" in value:
                found, data = "AAAA", socket.inet_pton(socket.AF_INET6, value)
            else:
                found, data = "A", socket.inet_aton(value)
            if found == "CNAME" or TYPES[found] == kind:
                yield encode_name(name) + struct.pack("!HHIH", TYPES[found], 1, 1, len(data)) + data
            if found == "CNAME":
                yield from self._answers(rest, kind)

    def reply(self, query, limit):
        at, labels = 12, []
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode(errors="replace"))
            at += 1 + size
        name = ".".join(labels).lower()
        self.asked.append(name)
        answers = list(self._answers(name, struct.unpack_from("!H", query, at + 1)[0]))
        flags = 0x8180 | (NOERROR if name in self.records else NXDOMAIN)
        if at + 5 + sum(map(len, answers)) > limit:
            flags, answers = flags | TRUNCATED, []
        header = query[:2] + struct.pack("!5H", flags, 1, len(answers), 0, 0)
        return header + query[12 : at + 5] + b"".join(answers)

    def servers(self, address):
        zone = self

        class Datagram(socketserver.BaseRequestHandler):
            def handle(self):
                query, sock = self.request
                sock.sendto(zone.reply(query, 512), self.client_address)

        class Stream(socketserver.StreamRequestHandler):
            def handle(self):
                while length := self.rfile.read(2):
                    reply = zone.reply(self.rfile.read(int.from_bytes(length, "big")), 65535)
                    self.wfile.write(len(reply).to_bytes(2, "big") + reply)

        stream = socketserver.ThreadingTCPServer((address, 53), Stream)
        stream.daemon_threads = True
        return [socketserver.UDPServer((address, 53), Datagram), stream]
