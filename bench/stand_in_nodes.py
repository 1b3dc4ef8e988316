"""Nodes that run nothing, and join an api as real ones do: by heartbeats over mutual TLS."""

import contextlib
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from support import ROOT, Stack, run, wait_until
from support.authority import Authority, credentials
from support.grpc_client import Grpc, open_channel

API = "127.0.0.1:7071"
FIRST_PORT = 21000
BEAT_SECONDS = 5
SERVICES = ("vm", "network", "volume")
HOST = {"vmm": "stand-in", "fingerprint": "standin", "cpus": 64, "memory_bytes": 256 << 30}


def program() -> Path:
    build = next(
        folder for name in ("release", "dev") if (folder := ROOT / "build" / name).exists()
    )
    run("ninja", "-C", build, "bench/stand-in-nodes", timeout=1800)
    return Path(build / "bench/stand-in-nodes")


def certificate_for_all(authority: Authority) -> Path:
    """One process serves every node, so its certificate has every node's names."""
    folder: Path = authority.issue("vm", "standin")
    names = ["standin.vm", *(f"*.{service}" for service in SERVICES)]
    subjects = ",".join(f"DNS:{name}.berth.internal" for name in names)
    run(
        *("openssl", "req", "-x509", "-subj", "/CN=stand-in", "-days", "1"),
        *("-CA", authority.ca / "ca.crt", "-CAkey", authority.ca / "ca.key"),
        *("-key", folder / "tls.key", "-out", folder / "tls.crt"),
        *("-addext", f"subjectAltName={subjects}", "-addext", "basicConstraints=CA:FALSE"),
    )
    return folder


def beat(nodes: list[tuple[Any, Any]], stopping: threading.Event) -> None:
    while True:
        for send, request in nodes:
            with contextlib.suppress(grpc.RpcError):
                while (epoch := send(request, timeout=30).epoch) != request.epoch:
                    request.epoch = epoch
            if stopping.wait(BEAT_SECONDS / len(nodes)):
                return


@contextlib.contextmanager
def joined(stack: Stack, authority: Authority, count: int) -> Iterator[int]:
    """Yields the pid that serves them. Call it inside the stack's namespace."""
    with contextlib.ExitStack() as held:
        argv = [program(), stack.run_dir / "n", str(FIRST_PORT), str(count)]
        settings = stack.environment({"BERTH_TLS_DIR": certificate_for_all(authority)})
        server = held.enter_context(subprocess.Popen(argv, env=settings, stdout=subprocess.PIPE))
        held.callback(server.kill)
        assert server.stdout and server.stdout.readline() == b"serving\n"

        certificates = [credentials(authority.issue("vm", f"n{i}")) for i in range(count)]
        types = Grpc(API, credentials=certificates[0], server="api")
        held.callback(types.close)
        request, reply = types.message("HeartbeatRequest"), types.message("HeartbeatResponse")
        nodes = []
        for index, certificate in enumerate(certificates):
            channel = held.enter_context(open_channel(API, certificate, "api"))
            method = "/berth.v1.MembershipService/Heartbeat"
            send = channel.unary_unary(method, request.SerializeToString, reply.FromString)
            targets = {f"{name}_target": f"127.0.0.1:{FIRST_PORT + index}" for name in SERVICES}
            nodes.append((send, request(instance="only", host=HOST, **targets)))

        stopping = threading.Event()
        beating = threading.Thread(target=beat, args=(nodes, stopping))
        beating.start()
        held.callback(beating.join)
        held.callback(stopping.set)

        def ready() -> bool:
            listed = stack.http.get("/v1/nodes").json["nodes"]
            return sum(node["ready"] for node in listed) == count

        wait_until(ready, "the stand-ins to join", timeout=600)
        yield server.pid
