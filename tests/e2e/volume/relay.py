"""A TCP relay on loopback, to stand between berth-volume and MinIO as a bad network would."""

import contextlib
import http.client
import socket
import socketserver
import threading

NO_VERSION_2 = b"<Error><Code>InvalidRequest</Code><Message>Use AWS4-HMAC-SHA256</Message></Error>"


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        first = client.recv(1 << 16, socket.MSG_PEEK)
        if relay.refuses_version_2 and b"Authorization: AWS " in first:
            client.recv(1 << 16)
            head = b"HTTP/1.1 400 Bad Request\r\nContent-Length: %d\r\n\r\n" % len(NO_VERSION_2)
            client.sendall(head + NO_VERSION_2)
            return
        if first.startswith(b"PUT") and relay.losses.acquire(blocking=False):
            self.lose_upload()
            return
        with socket.create_connection(("127.0.0.1", relay.upstream_port)) as upstream:
            replies = threading.Thread(target=self.pump, args=(upstream, client))
            replies.start()
            self.pump(client, upstream)
            replies.join()

    def lose_upload(self):
        """As a load balancer does whose server has gone: it takes the body, and then fails."""
        with self.request.makefile("rb") as stream:
            stream.readline()
            headers = http.client.parse_headers(stream)
            self.request.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            stream.read(int(headers["Content-Length"]))
        self.request.sendall(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")

    def pump(self, source, target):
        relay, passed = self.server, 0
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                passed += len(data)
                if passed > relay.LARGE and relay.cuts.acquire(blocking=False):
                    break
                if passed > relay.LARGE and not relay.flowing.is_set():
                    relay.stalled.set()
                    relay.flowing.wait()
                target.sendall(data)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.ThreadingTCPServer):
    """It cuts and stalls only connections that carry over LARGE bytes: those with chunks."""

    LARGE = 256 << 10
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), Connection)
        self.upstream_port = upstream_port
        self.port = self.server_address[1]
        self.refuses_version_2 = False
        # Each release cuts one connection, or loses the upload that opens one.
        self.cuts = threading.Semaphore(0)
        self.losses = threading.Semaphore(0)
        self.flowing = threading.Event()
        self.flowing.set()
        self.stalled = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *_):
        self.flowing.set()
        self.shutdown()
        self.server_close()
