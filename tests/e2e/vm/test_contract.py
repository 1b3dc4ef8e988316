"""What vm.proto promises, of every driver."""

import contextlib
import hashlib
import json
import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import wait_until
from vm.node import GIB, MIB, SHAPE, new_id, refused

# Its secret exists only in its memory. It tells whoever asks.
HOLDER = """
mkfifo /run/ask; secret=$(head -c 64 /dev/urandom | sha256sum)
while read -r reply < /run/ask; do echo "$secret" > "$reply"; done
"""
ASK = """
until [ -p /run/ask ]; do sleep 0.1; done
mkfifo /run/reply$$; echo /run/reply$$ > /run/ask; cat /run/reply$$
"""


def digests(snapshot):
    def digest(name):
        with Path(snapshot.path, name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    return [digest(name) for name in ("memory", "state", "disk")]


def test_host_names_its_vmm_and_keeps_its_fingerprint(node):
    host = node.vms.GetHost()
    assert host.vmm == node.env["BERTH_VMM"]
    assert host.emulated == (host.vmm == "qemu-tcg")
    assert host.reason == "BERTH_VMM names it, and it passed its self-test"
    assert host.cpus == os.cpu_count()
    assert len(host.fingerprint) == 64
    node.crash("vm")
    assert node.vms.GetHost() == host


NO_FIRECRACKER = {"BERTH_FIRECRACKER": "/absent/firecracker"}
NO_QEMU = {"BERTH_QEMU": "/absent/qemu"}
REFUSALS = [
    ({"BERTH_VMM": "xen"}, "auto, firecracker, qemu, qemu-tcg"),
    ({"BERTH_VMM": "firecracker"} | NO_FIRECRACKER, "BERTH_VMM is firecracker, which cannot run"),
    ({"BERTH_VMM": "qemu-tcg"} | NO_QEMU, "/absent/qemu"),
    ({"BERTH_VMM": "qemu-tcg", "BERTH_EMULATION": "refuse"}, "BERTH_EMULATION is refuse"),
    (
        {"BERTH_VMM": "auto", "BERTH_EMULATION": "refuse"} | NO_FIRECRACKER | NO_QEMU,
        "here: firecracker cannot run: .*; qemu cannot run: .*; qemu-tcg cannot run: emulation",
    ),
    ({"BERTH_EMULATION": "no"}, "BERTH_EMULATION must be allow or refuse"),
    ({"BERTH_VMM": "firecracker", "BERTH_DISK_IOPS": "many"}, "BERTH_DISK_IOPS"),
]


def test_the_service_stops_rather_than_run_a_vmm_that_is_not_wanted(node):
    other = {"BERTH_VM_GRPC": f"unix://{node.top}/other/grpc.sock"}
    node.stop("vm")
    try:
        for settings, reason in REFUSALS:
            result = node.program("vm", **settings, **other)
            assert result.returncode != 0
            assert re.search(reason, result.stderr)
    finally:
        node.start("vm")


@pytest.mark.drivers("qemu-tcg")
def test_an_emulated_guest_hears_nothing_from_the_8259(node, machine):
    """With a line left open, whether a boot survives depends on how fast the host is."""
    question = {"execute": "human-monitor-command", "arguments": {"command-line": "info pic"}}
    (path,) = node.home.glob(f"node/vm/**/{machine.id}/**/qmp.sock")
    with socket.socket(socket.AF_UNIX) as monitor, contextlib.chdir(path.parent):
        monitor.settimeout(60)
        monitor.connect(path.name)
        monitor.sendall(f'{{"execute": "qmp_capabilities"}}{json.dumps(question)}'.encode())
        state = next(line for line in monitor.makefile() if "pic0" in line)
    assert re.search(r"pic0: irr=.. imr=ff isr=00", state)


def test_memory_and_disk_survive_a_chain_of_captures(machines):
    machine = machines().restore()
    machine.sh(HOLDER, detach=True)
    secret = machine.sh(ASK)
    assert len(secret) > 64
    for round_ in "123":
        machine.sh(f"echo {round_} >> /root/rounds")
        snapshot = machine.capture()
        machine.delete()
        machine = machines(snapshot).restore()
        assert machine.sh(ASK) == secret
    assert machine.sh("echo 3 > /proc/sys/vm/drop_caches; cat /root/rounds").split() == list("123")


def test_a_capture_writes_only_what_changed_since_the_last(machine, machines):
    checksum = machine.sh("head -c 20M /dev/urandom | tee /dev/shm/x | md5sum")
    machine.capture()
    assert 20 * MIB <= machine.written < 40 * MIB
    machine.capture()
    assert machine.written == 0

    machine.resume()
    machine.sh("echo later > /dev/shm/y")
    snapshot = machine.capture()
    assert 0 < machine.written < 10 * MIB
    child = machines(snapshot).restore()
    assert child.sh("md5sum < /dev/shm/x; cat /dev/shm/y") == f"{checksum}\nlater"


def test_guests_change_neither_their_base_nor_each_other(base, machines):
    before = digests(base)
    first, second = (machines().restore(identity={"hostname": name}) for name in "ab")
    first.sh("head -c 8M /dev/urandom | tee /dev/shm/x > /root/x; sync")
    assert second.sh("hostname; ls /dev/shm /root | grep -cx x || true").split() == ["b", "0"]
    assert first.sh("hostname") == "a"
    first.delete()
    second.delete()
    assert digests(base) == before


def test_pause_stops_the_guest_and_resume_sets_its_clock(node, machine):
    uptime = "cut -d' ' -f1 /proc/uptime"
    started = time.monotonic()
    before = float(machine.sh(uptime))
    with refused("FAILED_PRECONDITION", "is running"):
        node.vms.Capture(vm_id=machine.id, snapshot_path=str(node.top))
    machine.pause()
    machine.pause()
    assert machine.state == "paused"
    with refused("ABORTED", "is paused"):
        machine.sh("true")

    time.sleep(3)
    resumed = time.time()
    machine.resume()
    machine.resume()
    after, now = map(float, machine.sh(f"{uptime}; date +%s.%N").split())
    if node.vmm != "firecracker":  # which lets the guest's clock run on
        assert after - before < time.monotonic() - started - 2.5
    assert resumed - 0.5 < now < time.time() + 0.5


def test_a_paused_disk_boots_by_itself_at_another_size(node, machine, machines):
    machine.sh("echo kept > /root/unsynced")
    machine.pause()
    disk_alone = node.volumes.CreateSnapshot(snapshot_id=new_id(), disk_id=machine.id)
    disk_alone = node.volumes.SealSnapshot(snapshot_id=disk_alone.snapshot_id)
    # Memory this large straddles the hole below 4 GiB.
    shape = {"cpus": 2, "memory_bytes": 4 * GIB}
    with refused("FAILED_PRECONDITION", "holds no captured VM"):
        machines(disk_alone).restore()

    booted = machines(disk_alone, shape=shape).boot()
    booted.sh("echo held > /dev/shm/x")
    restored = machines(booted.capture(), shape=shape).restore()
    assert restored.sh("cat /root/unsynced /dev/shm/x; nproc").split() == ["kept", "held", "2"]


def test_a_disk_grows_at_restore_and_later(node, machines):
    size = "df -B1 --output=size / | tail -1"
    machine = machines(disk_bytes=3 * GIB).restore()
    assert 2.8 * GIB < int(machine.sh(size)) <= 3 * GIB
    with refused("INVALID_ARGUMENT", "disk_bytes"):
        node.vms.Configure(vm_id=machine.id, disk_bytes=5 * GIB)
    node.volumes.GrowDisk(disk_id=machine.id, size_bytes=5 * GIB)
    node.vms.Configure(vm_id=machine.id, disk_bytes=5 * GIB)
    assert 4.7 * GIB < int(machine.sh(size)) <= 5 * GIB
    assert machine.sh("ls /sys/block | grep -c ^vd") == "5"


@pytest.mark.drivers("qemu", "qemu-tcg")
def test_discarded_blocks_leave_the_disks_file(machine):
    def allocated():
        return Path(machine.disk.path).stat().st_blocks * 512

    machine.sh("head -c 32M /dev/urandom > /root/x; sync")
    full = allocated()
    machine.sh("rm /root/x; sync; fstrim /")
    wait_until(lambda: allocated() < full - 30 * MIB, "the discards")


@pytest.mark.drivers("firecracker")
def test_freed_memory_goes_back_to_the_host(machine):
    def resident():
        status = Path(f"/proc/{machine.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s+(\d+) kB", status)[1]) << 10

    machine.sh("head -c 48M /dev/zero > /dev/shm/x")
    full = resident()
    machine.sh("rm /dev/shm/x")
    wait_until(lambda: resident() < full - 24 * MIB, "the memory to go back")


def test_starting_again_finds_the_same_vm(node, machines):
    machine = machines()
    with ThreadPoolExecutor() as pool:
        pids = set(pool.map(lambda _: machine.restore().pid, range(4)))
    assert node.vmm_pids() == pids
    assert len(pids) == 1
    with refused("ALREADY_EXISTS", "other settings"):
        machine.restore(disk_path=machines().disk.path)
    assert machine.sh("echo ok") == "ok"


@pytest.mark.parametrize(
    ("change", "code", "text"),
    [
        ({"vm_id": "../x"}, "INVALID_ARGUMENT", "vm_id"),
        ({"shape": None}, "INVALID_ARGUMENT", "cpus"),
        ({"shape": SHAPE | {"cpus": 33}}, "INVALID_ARGUMENT", "cpus"),
        ({"shape": SHAPE | {"memory_bytes": GIB + 1}}, "INVALID_ARGUMENT", "memory_bytes"),
        ({"shape": SHAPE | {"cpus": 2}}, "FAILED_PRECONDITION", "its own size"),
        ({"disk_path": "/absent"}, "INVALID_ARGUMENT", "/absent"),
        ({"snapshot_path": ""}, "INVALID_ARGUMENT", "snapshot_path"),
        ({"snapshot_path": "/absent"}, "FAILED_PRECONDITION", "/absent"),
    ],
)
def test_bad_requests_are_refused_and_leave_nothing(node, machines, change, code, text):
    with refused(code, text):
        machines().restore(**change)
    assert not node.listed()
    assert not node.vmm_pids()


def captured_but_unsealed(machine):
    machine.pause()
    snapshot = machine.new_snapshot()
    machine.node.vms.Capture(vm_id=machine.id, snapshot_path=snapshot.path)
    machine.node.vms.Destroy(vm_id=machine.id)
    return Path(snapshot.path)


def test_a_foreign_or_damaged_snapshot_is_refused_with_the_reason(node, machine):
    folder = captured_but_unsealed(machine)
    vmm = node.env["BERTH_VMM"].encode()
    description = (folder / "machine").read_bytes()
    (folder / "machine").write_bytes(description.replace(vmm, vmm.upper(), 1))
    with refused("FAILED_PRECONDITION", f'VMM is "{vmm.upper().decode()}"'):
        machine.restore(snapshot_path=str(folder))

    (folder / "machine").write_bytes(description)
    state = (folder / "state").read_bytes()
    (folder / "state").write_bytes(state[: len(state) // 2])
    words = "Failed to load snapshot state" if node.vmm == "firecracker" else "the VMM exited"
    with refused("FAILED_PRECONDITION", words):
        machine.restore(snapshot_path=str(folder))
    assert not node.listed()

    (folder / "state").write_bytes(state)
    assert machine.restore(snapshot_path=str(folder)).sh("echo ok") == "ok"


def test_a_restored_vm_is_captured_only_over_its_own_memory(node, machine):
    machine.pause()
    machine.memory_from = ""
    with refused("FAILED_PRECONDITION", "must be a clone"):
        node.vms.Capture(vm_id=machine.id, snapshot_path=machine.new_snapshot().path)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo c > /proc/sysrq-trigger", "the guest's kernel panicked: sysrq triggered crash"),
        ("echo o > /proc/sysrq-trigger", "the guest powered off"),
        ("echo b > /proc/sysrq-trigger", "the guest rebooted or was reset"),
    ],
)
def test_a_guest_that_ends_itself_is_reported(node, machine, script, reason):
    machine.sh(f"until [ -e /run/go ]; do sleep 0.1; done; {script}", detach=True)
    with refused("UNAVAILABLE", reason):
        machine.sh("touch /run/go; sleep 100")
    assert machine.death() == reason
    with refused("FAILED_PRECONDITION", reason):
        machine.pause()


def test_a_disk_that_cannot_boot_says_why(node, image, machines):
    machine = machines(image)
    with Path(machine.disk.path).open("r+b") as disk:
        disk.write(bytes(4096))
    with refused("FAILED_PRECONDITION", "mount the root disk"):
        machine.boot()
    assert not node.listed()


def test_a_vm_that_hangs_can_be_destroyed(node, machine):
    os.kill(machine.pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        pausing = pool.submit(machine.pause, sync=False)
        wait_until(lambda: machine.state == "paused")
        node.vms.Destroy(vm_id=machine.id)
        with refused("FAILED_PRECONDITION", "destroyed"):
            pausing.result()
    assert not node.listed()
    assert not node.vmm_pids()


@pytest.mark.drivers("firecracker")
def test_a_vmm_that_hangs_is_killed_at_the_deadline(node, machine):
    os.kill(machine.pid, signal.SIGSTOP)
    with refused("FAILED_PRECONDITION", "the VMM hung, and was killed"):
        machine.pause(sync=False)
    assert machine.state == "dead"
    assert not node.vmm_pids()
