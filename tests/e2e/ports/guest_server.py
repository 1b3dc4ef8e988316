"""Runs in a guest: the servers that the tests reach from outside, none on a public address."""

import base64
import contextlib
import hashlib
import json
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
released = threading.Semaphore(0)


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def answer(self, data, status=200):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def serve(self):
        name = self.path.split("?")[0].strip("/")
        getattr(self, f"page_{name}", self.describe)()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_PROPFIND = serve

    def describe(self):
        seen = {"method": self.command, "path": self.path, "headers": self.headers.items()}
        self.answer(json.dumps(seen | {"body": self.body().decode()}).encode())

    def page_echo(self):
        self.answer(self.body())

    def page_refuse(self):
        self.answer(b"too large", 413)

    def page_raw(self):
        """The request's body is the whole answer."""
        self.wfile.write(self.body())
        self.close_connection = True

    def page_events(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
        released.acquire(timeout=600)
        self.wfile.write(b"data: 2\n\n")
        self.close_connection = True

    def page_release(self):
        released.release()
        self.answer(b"")

    def page_hold(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nheld\n")
        with contextlib.suppress(OSError):
            self.rfile.read(1)
        Path("/tmp/left").touch()
        self.close_connection = True

    def page_socket(self):
        """Greets in the same packet as its head, and then echoes each frame."""
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n\x81\x05hello" % base64.b64encode(proof.digest())
        )
        self.close_connection = True
        while head := self.rfile.read(2):
            size = head[1] & 0x7F
            wide = self.rfile.read({126: 2, 127: 8}.get(size, 0))
            mask = self.rfile.read(4)
            data = self.rfile.read(int.from_bytes(wide) if wide else size)
            key = int.from_bytes((mask * (len(data) // 4 + 1))[: len(data)])
            plain = (int.from_bytes(data) ^ key).to_bytes(len(data))
            self.wfile.write(bytes([head[0], size]) + wide + plain)
            if head[0] & 0x0F == 8:
                return


class WebOnSix(ThreadingHTTPServer):
    address_family = socket.AF_INET6


class Echo(socketserver.BaseRequestHandler):
    """Speaks first, and last, once the client has ended its side."""

    def handle(self):
        self.request.sendall(b"hello\n")
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
        self.request.sendall(b"bye\n")


ThreadingHTTPServer.request_queue_size = 64
for server in (
    ThreadingHTTPServer(("127.0.0.1", 8000), Web),
    WebOnSix(("::1", 8006), Web),
    socketserver.ThreadingTCPServer(("127.0.0.1", 9000), Echo),
):
    threading.Thread(target=server.serve_forever).start()
Path("/tmp/listening").touch()
