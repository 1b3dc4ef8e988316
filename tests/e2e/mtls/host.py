"""A single host whose services all listen on TCP as well."""

import json

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from support import SERVICES, Stack, wait_until
from support.authority import credentials
from support.grpc_client import Grpc, open_channel
from support.stack import free_port

NODE = "node-1.test"
LISTENERS = (*SERVICES, "injection")


def role_of(listener):
    return "credential" if listener == "injection" else listener


class Host(Stack):
    def __init__(self, authority):
        self.authority = authority
        self.tls_dir = authority.issue_host(NODE)
        ports = set()
        while len(ports) < len(LISTENERS):
            ports.add(free_port())
        self.addresses = {name: f"127.0.0.1:{ports.pop()}" for name in LISTENERS}
        settings = {f"BERTH_{name.upper()}_GRPC_LISTEN": at for name, at in self.addresses.items()}
        # The api reaches these two over TCP: one for short calls, and one for streams.
        settings |= {
            f"BERTH_{name.upper()}_GRPC": self.addresses[name] for name in ("template", "vm")
        }
        super().__init__(settings | {"BERTH_TLS_DIR": self.tls_dir, "BERTH_WARM_POOL": 0})

    def channel(self, listener, shown):
        return open_channel(self.addresses[listener], shown, role_of(listener))

    def client(self, listener, folder):
        """One that shows the certificate in `folder`."""
        tls = {"credentials": credentials(folder), "server": role_of(listener)}
        return Grpc(self.addresses[listener], **tls)

    def logged(self, listener, text):
        """The messages of a service that have `text` in them."""
        lines = self.log(role_of(listener)).splitlines()
        return [json.loads(line)["message"] for line in lines if text in line]

    def wait_logged(self, listener, text, more_than=0):
        wait_until(lambda: len(self.logged(listener, text)) > more_than, f"{text!r} in the log")


def health(channel):
    """The status of a call that any role may make."""
    try:
        HealthStub(channel).Check(HealthCheckRequest(), timeout=60)
    except grpc.RpcError as failure:
        return failure.code().name
    return "OK"
