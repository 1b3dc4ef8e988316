"""A small internet of our own: two namespaces joined to each other and to nothing else."""

import contextlib
import threading

from egress.authority import Authority
from egress.dns import Zone
from egress.upstream import ROUTES, Echo, Server, Web
from support import Namespace

NODE = "203.0.113.1"
DNS = "203.0.113.53"
# All the servers answer on each of these. Tests tell them apart by Request.address.
WEB, OTHER, DECOY = "203.0.113.10", "203.0.113.11", "203.0.113.66"
OPENED, PRIVATE = "10.98.0.5", "10.99.0.5"
WEB_V6 = "2001:db8::10"
ECHO_PORT, OTHER_TLS_PORT = 22, 8443

RECORDS = {
    "a.test": [WEB],
    "xa.test": [WEB],
    "sub.a.test": [WEB],
    "b.test": [OTHER],
    "shared.test": [WEB],
    "api.github.com": [WEB],
    "alias.test": ["CNAME b.test"],
    "opened.test": [OPENED],
    "private.test": [PRIVATE],
    "node.test": [NODE],
    "wrong-name.test": [WEB],
    "expired.test": [WEB],
    "self-signed.test": [WEB],
}
CERTIFIED = [name for name in RECORDS if name != "wrong-name.test"] + ["*.any.test"]


class World(contextlib.ExitStack):
    """`node` is the namespace for a stack, and `internet` the one where the servers run.

    The servers speak HTTP on 80, HTTPS on 443 and OTHER_TLS_PORT, and Echo on ECHO_PORT.
    `connections` has the (address, port) of each connection to them, and `requests` each Request.
    """

    def __init__(self, folder, node=None):
        super().__init__()
        self.node = node
        self.authority = Authority(folder)
        self.zone = Zone()
        self.connections, self.requests, self.routes = [], [], {}
        self.reset()

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.node = self.node or self.enter_context(Namespace())
            self.internet = self.enter_context(Namespace())
            self._link()
            self.internet.call(self._start_servers)
            undo.pop_all()
        return self

    @property
    def settings(self):
        """For a Stack in `node`."""
        return {
            "BERTH_DNS": DNS,
            "BERTH_UPSTREAM_CA": self.authority.certificate,
            "BERTH_PRIVATE_RANGES": f"{OPENED}/32",
        }

    def reset(self):
        """Forgets what was received, and any changes to `zone.records` and `routes`."""
        self.zone.records = dict(RECORDS)
        self.routes = dict(ROUTES)
        for seen in (self.zone.asked, self.connections, self.requests):
            seen.clear()

    def serve(self, server):
        """Runs a socketserver until the world ends. What it dials in turn stays in `internet`."""
        thread = threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True)
        self.internet.call(thread.start)
        self.callback(server.server_close)
        self.callback(server.shutdown)
        return server

    def _link(self):
        near = [
            f"link add world type veth peer name node netns {self.internet.name}",
            f"address add {NODE}/24 dev world",
            "address add 2001:db8::1/64 dev world nodad",
            "link set world up",
            *(f"route add {address} dev world" for address in (OPENED, PRIVATE)),
        ]
        far = [
            *(f"address add {address}/24 dev node" for address in (WEB, OTHER, DECOY, DNS)),
            *(f"address add {address}/32 dev node" for address in (OPENED, PRIVATE)),
            f"address add {WEB_V6}/64 dev node nodad",
            "link set node up",
        ]
        self.node.run("ip", "-batch", "-", input="\n".join(near))
        self.internet.run("ip", "-batch", "-", input="\n".join(far))

    def _start_servers(self):
        tls = self.authority.context("good", CERTIFIED)
        faulty = {
            "expired.test": self.authority.context("expired", ["expired.test"], days=-1),
            "self-signed.test": self.authority.context(
                "self", ["self-signed.test"], self_signed=True
            ),
        }
        tls.sni_callback = lambda sock, name, _: setattr(sock, "context", faulty.get(name, tls))
        self.tls = tls
        for server in (
            *self.zone.servers(DNS),
            Server(self, ("", 80), Web),
            Server(self, ("", 443), Web, tls),
            Server(self, ("", OTHER_TLS_PORT), Web, tls),
            Server(self, ("", ECHO_PORT), Echo),
        ):
            self.serve(server)
