"""The baseline for a create: the same snapshot, restored by the same VMM with nothing around it.

The disk and the namespace are made before the clock starts. The VMM has Berth's arguments but no
confinement, and the guest is given no identity, time or randomness.
"""

import json
import os
import secrets
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from figure import timed
from support import Stack
from support.netns import inside
from user import COMMAND

AGENT = ("169.254.78.2", 7071)
# The types of frame; see docs/commands.md.
OPENING, MESSAGE, STATUS = 1, 2, 4


def frame(kind: int, payload: bytes) -> bytes:
    return struct.pack(">I", kind << 24 | len(payload)) + payload


def lay_out_drives(folder: Path, disk_path: str) -> None:
    """Where a Firecracker snapshot expects them."""
    (folder / "guest").mkdir()
    (folder / "guest/disk").symlink_to(disk_path)
    for slot in range(4):
        (folder / f"guest/volume{slot}").write_bytes(bytes(4096))


def load_snapshot(firecracker: subprocess.Popen[bytes], folder: Path, snapshot: str) -> None:
    body = json.dumps(
        {
            "snapshot_path": f"{snapshot}/state",
            "mem_backend": {"backend_type": "File", "backend_path": f"{snapshot}/memory"},
            "track_dirty_pages": True,
            "resume_vm": True,
        }
    )
    with socket.socket(socket.AF_UNIX) as api:
        while api.connect_ex(str(folder / "api.sock")) != 0:
            if firecracker.poll() is not None:
                raise RuntimeError("Firecracker ended before it opened its socket")
            time.sleep(0.0002)
        head = f"PUT /snapshot/load HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
        api.sendall((head + body).encode())
        if not (answer := api.recv(4096)).startswith(b"HTTP/1.1 204"):
            raise RuntimeError(f"Firecracker did not load the snapshot: {answer!r}")


class BareAgent:
    """Runs COMMAND by the guest protocol. Call it inside the guest's network namespace."""

    def __init__(self, stack: Stack) -> None:
        self.message = stack.grpc("vm").message
        self.event = self.message("ProcessEvent")
        opening = self.message("CallOpening")(
            version=1, channel=secrets.randbits(63), method="ProcessService/Start"
        )
        command = self.message("Command")(argv=[word.encode() for word in COMMAND])
        self.call = frame(OPENING, opening.SerializeToString())
        self.call += frame(MESSAGE, command.SerializeToString())

    def run(self, *, to_the_end: bool) -> None:
        printed = False
        with socket.create_connection(AGENT, timeout=300) as agent, agent.makefile("rb") as replies:
            agent.sendall(self.call)
            while to_the_end or not printed:
                (header,) = struct.unpack(">I", replies.read(4))
                payload = replies.read(header & 0xFFFFFF)
                if header >> 24 == STATUS:
                    break
                printed |= bool(self.event.FromString(payload).stdout)
        if not printed:
            raise RuntimeError(f"the command printed nothing: {payload!r}")


class BareRestore:
    def __init__(self, stack: Stack) -> None:
        self.vm = stack.grpc("vm")
        self.agent = BareAgent(stack)
        self.host = self.vm.VmService.GetHost()
        self.volumes = stack.grpc("volume").VolumeService
        self.networks = stack.grpc("network").NetworkService
        ((self.base, cpus, memory),) = stack.psql(
            """SELECT id, cpus, memory_bytes FROM berth_api.snapshots
               JOIN berth_api.pools ON base_id = id WHERE is_default"""
        )
        self.shape = {"cpus": int(cpus), "memory_bytes": int(memory)}
        snapshots = self.volumes.ListPool().snapshots
        self.path = next(one.path for one in snapshots if one.snapshot_id == self.base)

    def to_first_output(self) -> float:
        """Milliseconds from starting the VMM."""
        with self.prepared() as start:
            return timed(start)

    @contextmanager
    def prepared(self) -> Iterator[Callable[[], int]]:
        """Gives a function that starts the VMM, and returns its pid at the first output."""
        id = "bare" + secrets.token_hex(8)
        with ExitStack() as undo:
            disk = self.volumes.CreateDisk(disk_id=id, snapshot_id=self.base)
            undo.callback(self.volumes.DeleteDisk, disk_id=id)
            namespace = self.networks.CreateNetwork(network_id=id).namespace_path
            undo.callback(self.networks.DeleteNetwork, network_id=id)
            argv = self.vm.VmService.GetBareRestore(
                vm_id=id,
                shape=self.shape,
                disk_path=disk.path,
                namespace_path=namespace,
                snapshot_path=self.path,
            ).argv
            folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))
            lay_out_drives(folder, disk.path)

            def start() -> int:
                with inside(namespace):
                    pipe = subprocess.PIPE
                    vmm = subprocess.Popen(list(argv), stdin=pipe, stdout=pipe, cwd=folder)
                    undo.enter_context(vmm)
                    undo.callback(vmm.kill)
                    if self.host.vmm == "firecracker":
                        load_snapshot(vmm, folder, self.path)
                    else:
                        self.await_running(vmm)
                    self.agent.run(to_the_end=False)
                return vmm.pid

            yield start

    @staticmethod
    def await_running(vmm: subprocess.Popen[bytes]) -> None:
        assert vmm.stdin
        assert vmm.stdout
        for line in vmm.stdout:
            if b'"QMP"' in line:
                os.write(
                    vmm.stdin.fileno(), b'{"execute":"qmp_capabilities"}{"execute":"query-status"}'
                )
            elif b'"RESUME"' in line or b'"status": "running"' in line:
                return
        raise RuntimeError("the VMM ended before its guest ran")
