"""A TCP relay on loopback between the CLI and the API, which can speak TLS and cut connections."""

import contextlib
import itertools
import select
import socket
import threading
from urllib.parse import urlsplit


class Relay:
    """With `cut_after`, a connection is cut at the first reply after that many bytes.

    One on which the client has sent the bytes `spare` is never cut. `before` is called with
    each connection's number, from 0, before anything on it is passed on.
    """

    def __init__(self, api_url, *, tls=None, cut_after=None, spare=None, before=None):
        self.api = urlsplit(api_url)
        self.tls, self.cut_after, self.spare = tls, cut_after, spare
        self.before = before
        self.cuts = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            for number in itertools.count():
                client, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=[client, number], daemon=True).start()

    def _serve(self, client, number):
        with contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
            sockets.enter_context(client)
            if self.before:
                self.before(number)
            if self.tls:
                client = sockets.enter_context(self.tls.wrap_socket(client, server_side=True))
            api = sockets.enter_context(
                socket.create_connection((self.api.hostname, self.api.port))
            )
            self._pass(client, api)

    def _pass(self, client, api):
        passed, spared = 0, False
        while True:
            source = select.select([client, api], [], [])[0][0]
            data = source.recv(1 << 16)
            if not data:
                return
            passed += len(data)
            spared = spared or (self.spare and source is client and self.spare in data)
            # Only a reply is dropped, so the API has acted and the CLI cannot know it.
            if self.cut_after and passed > self.cut_after and source is api and not spared:
                self.cuts += 1
                return
            (api if source is client else client).sendall(data)
