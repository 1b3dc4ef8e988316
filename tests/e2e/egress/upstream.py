"""Servers that stand for the internet, and keep what they receive."""

import base64
import contextlib
import gzip
import hashlib
import json
import socketserver
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

BANNER = b"SSH-2.0-test\r\n"
WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
KEPT_BODY_MAX = 1 << 20


@dataclass
class Request:
    address: str
    port: int
    method: str
    target: str
    headers: Message
    body: bytes = b""  # up to KEPT_BODY_MAX
    size: int = 0
    sha256: str = ""
    trailers: list[bytes] = field(default_factory=list)


class Server(socketserver.ThreadingTCPServer):
    """`world` has the lists `connections` and `requests`, and `routes`."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 256

    def __init__(self, world, address, handler, tls=None):
        super().__init__(address, handler)
        self.world, self.tls = world, tls

    def finish_request(self, request, client_address):
        self.world.connections.append(request.getsockname())
        with contextlib.suppress(OSError):
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)


class Echo(socketserver.BaseRequestHandler):
    """Speaks first, echoes, and says "bye" after the client's half-close."""

    def handle(self):
        self.request.sendall(BANNER)
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye")


class Web(BaseHTTPRequestHandler):
    """Answers by the function in `world.routes` for the path, or else with "hello from HOST"."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def serve(self):
        self.seen = Request(*self.request.getsockname()[:2], self.command, self.path, self.headers)
        self.server.world.requests.append(self.seen)
        digest = hashlib.sha256()
        for piece in self.read_body():
            digest.update(piece)
            self.seen.body += piece[: max(0, KEPT_BODY_MAX - self.seen.size)]
            self.seen.size += len(piece)
        self.seen.sha256 = digest.hexdigest()
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.server.world.routes.get(url.path, greet)(self)

    def read_exactly(self, size):
        while size:
            if not (piece := self.rfile.read(min(size, 1 << 20))):
                raise ConnectionError("the body ends early")
            size -= len(piece)
            yield piece

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            yield from self.read_exactly(int(self.headers["Content-Length"] or 0))
            return
        while True:
            if not (line := self.rfile.readline()):
                raise ConnectionError("the body ends early")
            if not (size := int(line, 16)):
                break
            yield from self.read_exactly(size)
            self.rfile.readline()
        while line := self.rfile.readline().strip():
            self.seen.trailers.append(line)

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, status=200, headers=None):
        self.start(status, {"Content-Length": len(body)} | (headers or {}))
        if self.command != "HEAD":
            self.wfile.write(body)

    def reply_in_chunks(self, chunks, headers=None, trailers=b""):
        self.start(200, {"Transfer-Encoding": "chunked"} | (headers or {}))
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n" + trailers + b"\r\n")

    @property
    def reflection(self):
        return json.dumps({"target": self.path, "headers": dict(self.headers)}).encode()


def greet(web):
    web.reply(f"hello from {web.headers['Host']}\n".encode())


def echo(web):
    """Reflects the request in the body, and its Authorization in a header."""
    web.reply(web.reflection, headers={"X-Echo": web.headers["Authorization"] or "none"})


def echo_split(web):
    """Reflects the request a byte at a time, and its Authorization in a trailer."""
    trailer = f"X-Echo: {web.headers['Authorization']}\r\n".encode()
    web.reply_in_chunks((bytes([byte]) for byte in web.reflection), trailers=trailer)


def echo_gzip(web):
    web.reply(gzip.compress(web.reflection), headers={"Content-Encoding": "gzip"})


def zeros(web):
    """?size=N"""
    left = int(web.query["size"])
    web.start(200, {"Content-Length": left})
    block = bytes(1 << 20)
    while left and web.command != "HEAD":
        left -= web.wfile.write(block[:left])


def events(web):
    """One event, and then nothing until the client goes."""
    web.start(200, {"Transfer-Encoding": "chunked", "Content-Type": "text/event-stream"})
    web.wfile.write(b"d\r\ndata: first\n\n\r\n")
    web.close_connection = True
    web.rfile.read(1)


def redirect(web):
    """?to=URL"""
    web.reply(b"", 302, {"Location": web.query["to"]})


def websocket(web):
    """Sends each short text message back, with "{}" in it replaced by the Authorization."""
    digest = hashlib.sha1(web.headers["Sec-WebSocket-Key"].encode() + WEBSOCKET_GUID).digest()
    accept = base64.b64encode(digest).decode()
    web.start(
        101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept}
    )
    web.close_connection = True
    while len(header := web.rfile.read(6)) == 6:
        masked = web.rfile.read(header[1] & 0x7F)
        text = bytes(byte ^ header[2 + index % 4] for index, byte in enumerate(masked))
        text = text.replace(b"{}", (web.headers["Authorization"] or "").encode())
        web.wfile.write(bytes([0x81, len(text)]) + text)


ROUTES = {
    "/echo": echo,
    "/echo-split": echo_split,
    "/echo-gzip": echo_gzip,
    "/zeros": zeros,
    "/events": events,
    "/redirect": redirect,
    "/websocket": websocket,
}
