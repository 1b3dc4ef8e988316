"""A node's programs with no api and no supervisor, so that only the test moves them."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import grpc
import pytest

from support import BIN, wait_until
from support.fault import Fault
from support.grpc_client import Grpc
from support.stack import HOST_SETTINGS, SCRATCH

MIB = 1 << 20
GIB = 1 << 30
SHAPE = {"cpus": 1, "memory_bytes": 256 * MIB}
PROGRAMS = ("keeper", "volume", "network", "vm")


def new_id():
    return "t" + uuid.uuid4().hex[:16]


def answers(client):
    try:
        client.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=10)
    except grpc.RpcError:
        return False
    return True


class Node:
    """Its home is private, and too deep for a socket's address to hold."""

    def __init__(self, vmm):
        self.top = Path(tempfile.mkdtemp(prefix="berth-vm-", dir=SCRATCH))
        self.home = self.top / ("deep" * 25)
        self.faults = self.top / "faults"
        self.home.mkdir(mode=0o700)
        self.faults.mkdir()
        self.env = HOST_SETTINGS | {
            "PATH": os.environ["PATH"],
            "BERTH_HOME": str(self.home),
            "BERTH_RUN_DIR": str(self.top / "run"),
            "BERTH_FAULT_DIR": str(self.faults),
            "BERTH_STORE_URL": f"file://{self.top}/store",
            "BERTH_VMM": vmm,
        }
        self.vmm = vmm
        self.processes = {}
        self.clients = {}

    def up(self):
        for name in PROGRAMS:
            self.start(name)
        for name in PROGRAMS[1:]:
            self.clients[name] = Grpc(f"unix://{self.top}/run/{name}/grpc.sock")
        self.vms = self.clients["vm"].VmService
        self.commands = self.clients["vm"].ProcessService
        self.volumes = self.clients["volume"].VolumeService
        self.networks = self.clients["network"].NetworkService
        self.states = self.clients["vm"].message("Vm")

    def destroy(self):
        for client in self.clients.values():
            client.close()
        statuses = {name: self.stop(name) for name in reversed(list(self.processes))}
        failures = [self.log(name) for name, status in statuses.items() if status != 0]
        for name in ("vm", "keeper", "network", "volume"):
            cleaned = self.program(name, "--clean")
            assert cleaned.returncode == 0, cleaned.stderr
        shutil.rmtree(self.top)
        assert not failures

    def program(self, name, *flags, **settings):
        argv = [BIN / f"berth-{name}", *flags]
        env = self.env | settings
        return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=120)

    def start(self, name):
        with (self.top / f"{name}.log").open("a") as log:
            process = subprocess.Popen([BIN / f"berth-{name}"], env=self.env, stderr=log)
        self.processes[name] = process

        def serving():
            assert process.poll() is None, self.log(name)
            return self.program(name, "--check").returncode == 0

        wait_until(serving, f"{name} to serve", timeout=600)
        if name in self.clients:
            wait_until(lambda: answers(self.clients[name]), f"the client of {name} to reconnect")

    def stop(self, name, number=signal.SIGTERM):
        process = self.processes.pop(name)
        process.send_signal(number)
        return process.wait(timeout=120)

    def crash(self, name):
        self.stop(name, signal.SIGKILL)
        self.start(name)

    def fault(self, name, action):
        return Fault(self.faults, name, action)

    def log(self, name):
        return (self.top / f"{name}.log").read_text(errors="replace")

    def listed(self):
        return {vm.vm_id: vm for vm in self.vms.ListVms().vms}

    def vmm_pids(self):
        """The keeper's children, as the kernel has them."""
        keeper = self.processes["keeper"].pid
        return set(map(int, Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split()))


class Machine:
    """A disk, a network and the VM on them, as the api would put them together."""

    def __init__(self, node, snapshot, disk_bytes=0, shape=SHAPE):
        self.node = node
        self.id = new_id()
        self.shape = shape
        self.source = snapshot
        self.memory_from = ""
        self.disk = node.volumes.CreateDisk(
            disk_id=self.id, snapshot_id=snapshot.snapshot_id, size_bytes=disk_bytes
        )
        self.network = node.networks.CreateNetwork(network_id=self.id)

    def request(self, **more):
        return {
            "vm_id": self.id,
            "shape": self.shape,
            "disk_path": self.disk.path,
            "namespace_path": self.network.namespace_path,
        } | more

    def boot(self, **more):
        self.pid = self.node.vms.Boot(self.request(**more)).pid
        return self

    def restore(self, **more):
        request = self.request(snapshot_path=self.source.path) | more
        self.pid = self.node.vms.Restore(request).pid
        self.memory_from = self.source.snapshot_id
        return self

    def sh(self, script, **more):
        result = self.node.commands.Run(sandbox_id=self.id, shell=script.encode(), **more)
        assert result.exit_code == 0, result.stderr
        return result.stdout.decode().strip()

    def pause(self, sync=True):
        return self.node.vms.Pause(vm_id=self.id, sync=sync)

    def resume(self):
        return self.node.vms.Resume(vm_id=self.id)

    def new_snapshot(self):
        return self.node.volumes.CreateSnapshot(
            snapshot_id=new_id(), disk_id=self.id, memory_from_snapshot_id=self.memory_from
        )

    def capture(self):
        """Pauses it, and returns a sealed snapshot. `written` is what that cost."""
        self.pause()
        snapshot = self.new_snapshot()
        reply = self.node.vms.Capture(vm_id=self.id, snapshot_path=snapshot.path)
        self.written = reply.memory_bytes_written
        self.memory_from = snapshot.snapshot_id
        return self.node.volumes.SealSnapshot(snapshot_id=snapshot.snapshot_id)

    @property
    def state(self):
        state = self.node.listed()[self.id].state
        return self.node.states.State.Name(state).removeprefix("STATE_").lower()

    def cgroups(self):
        """The folder that holds its VMM's limits, for each controller."""
        name = f"vmm-{self.id}"
        ledger = (self.node.home / "node/keeper/cgroups").read_text().splitlines()[1:]
        folders = [Path(line, name) for line in ledger]
        assert all(str(self.pid) in (f / "cgroup.procs").read_text().split() for f in folders)
        return dict(zip(("memory", "cpu", "pids"), itertools.cycle(folders)))

    def death(self):
        """Waits for WatchDeaths to tell of it, and returns the reason."""
        deaths = self.node.vms.WatchDeaths(timeout=120)
        try:
            return next(vm for vm in deaths if vm.vm_id == self.id).reason
        finally:
            deaths.cancel()

    def delete(self):
        self.node.vms.Destroy(vm_id=self.id)
        self.node.networks.DeleteNetwork(network_id=self.id)
        self.node.volumes.DeleteDisk(disk_id=self.id)


@contextlib.contextmanager
def refused(code, text=""):
    """Expects a call to fail with the status of this name, and a message that holds `text`."""
    with pytest.raises(grpc.RpcError) as failure:
        yield
    assert failure.value.code().name == code, failure.value.details()
    assert text in failure.value.details()
