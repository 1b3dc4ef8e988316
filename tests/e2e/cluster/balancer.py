"""A plain TCP load balancer: each connection goes to the next server that takes it."""

import contextlib
import itertools
import socket
import threading

CONNECT_TIMEOUT = 5


def background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()


def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Balancer:
    """Make it inside the namespace that it is to serve in. It has the same ports as its servers."""

    def __init__(self, address, servers, ports):
        self.servers = servers
        self.listeners = [socket.create_server((address, port)) for port in ports]
        for listener in self.listeners:
            background(self.accept, listener)

    def close(self):
        for listener in self.listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def accept(self, listener):
        port = listener.getsockname()[1]
        with contextlib.suppress(OSError):
            for turn in itertools.count():
                background(self.serve, listener.accept()[0], port, turn % len(self.servers))

    def serve(self, client, port, first):
        with client:
            for host in self.servers[first:] + self.servers[:first]:
                try:
                    server = socket.create_connection((host, port), CONNECT_TIMEOUT)
                except OSError:
                    continue
                with server:
                    server.settimeout(None)
                    for end in (client, server):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    background(pump, client, server)
                    pump(server, client)
                return
