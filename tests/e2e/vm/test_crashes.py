"""The vm service or the keeper is killed, and comes back."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import wait_until
from vm.node import refused


def die_at(node, step, call):
    with node.fault(step, "kill"), refused("UNAVAILABLE"):
        call()
    node.crash("vm")


def leftovers(node):
    return [*node.listed(), *node.vmm_pids(), *(node.home / "node/vm").glob("*/*")]


def test_vms_are_adopted_as_they_were(node, machines):
    running, paused, dead, dying = (machines().restore() for _ in range(4))
    running.sh("sleep 900", detach=True)
    paused.pause()
    os.kill(dead.pid, signal.SIGKILL)
    assert dead.death() == "the VMM was killed by signal 9 (SIGKILL)"

    node.stop("vm", signal.SIGKILL)
    # As the init of its pid namespace, a VMM gets only the signals that it handles.
    ending = signal.SIGHUP if node.vmm == "firecracker" else signal.SIGTERM
    os.kill(dying.pid, ending)
    node.start("vm")

    assert "signal 9" in dead.death()
    assert f"signal {ending:d}" in dying.death()
    assert [vm.state for vm in (running, paused, dead)] == ["running", "paused", "dead"]
    assert node.vmm_pids() == {running.pid, paused.pid}
    assert len(node.commands.ListProcesses(sandbox_id=running.id).processes) == 1
    assert machines(paused.capture()).restore().sh("echo ok") == "ok"


@pytest.mark.parametrize("step", ["recorded", "spawned", "configured"])
def test_an_interrupted_restore_can_be_repeated(node, machines, step):
    machine = machines()
    die_at(node, f"vm.start.{step}", machine.restore)
    spawned = node.vmm_pids()
    assert len(spawned) == len(node.listed()) == (step != "recorded")
    assert machine.restore(identity={"hostname": "again"}).sh("hostname") == "again"
    assert spawned <= node.vmm_pids() == {machine.pid}


def test_a_failed_start_leaves_nothing(node, machines):
    with node.fault("vm.start.spawned", "fail"), refused("INTERNAL", "vm.start.spawned"):
        machines().restore()
    assert not leftovers(node)


def test_a_vmm_killed_while_starting_is_not_blamed_on_the_snapshot(node, machines):
    machine = machines()
    with ThreadPoolExecutor() as pool, node.fault("vm.start.spawned", "hold") as fault:
        restoring = pool.submit(machine.restore)
        fault.wait()
        os.kill(*node.vmm_pids(), signal.SIGKILL)
        machine.death()
    with refused("UNAVAILABLE", "signal 9"):
        restoring.result()


def test_with_no_keeper_a_start_fails_cleanly_and_a_destroy_works(node, machine, machines):
    later = machines()
    node.stop("keeper")
    try:
        node.vms.Destroy(vm_id=machine.id)
        with refused("UNAVAILABLE", "keeper"):
            later.restore()
    finally:
        node.start("keeper")
    assert not leftovers(node)
    assert later.restore().sh("echo ok") == "ok"


def test_many_vms_leave_no_descriptor_behind(node, machines):
    def descriptors():
        folders = (Path(f"/proc/{node.processes[name].pid}/fd") for name in ("keeper", "vm"))
        return sum(len(list(folder.iterdir())) for folder in folders)

    def live(machine):
        machine.restore().delete()

    live(machines())
    before = descriptors()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(live, [machines() for _ in range(12)]))
    wait_until(lambda: descriptors() <= before, "descriptors to be closed")
    assert not leftovers(node)


def test_an_interrupted_destroy_is_finished(node, machine):
    die_at(node, "vm.destroy.forgotten", lambda: node.vms.Destroy(vm_id=machine.id))
    assert not leftovers(node)


def test_an_interrupted_pause_capture_and_resume_can_be_repeated(node, machine, machines):
    machine.sh("echo held > /dev/shm/x")
    die_at(node, "vm.pause.recorded", machine.pause)
    machine.pause()

    snapshot = machine.new_snapshot()
    request = {"vm_id": machine.id, "snapshot_path": snapshot.path}
    die_at(node, "vm.capture.written", lambda: node.vms.Capture(request))
    node.vms.Capture(request)

    die_at(node, "vm.resume.running", machine.resume)
    machine.resume()
    child = machines(node.volumes.SealSnapshot(snapshot_id=snapshot.snapshot_id)).restore()
    assert machine.sh("cat /dev/shm/x") == child.sh("cat /dev/shm/x") == "held"


def has_ended(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_vms_end_with_the_keeper(node, machine, machines, number):
    groups = machine.cgroups().values()
    node.stop("keeper", number)
    try:
        wait_until(lambda: has_ended(machine.pid), "the VMM to end")
        assert "the keeper was stopped" in machine.death()
        if number == signal.SIGKILL:
            assert node.program("keeper", "--clean").returncode == 0
        assert not any(group.parent.exists() for group in groups)
    finally:
        node.start("keeper")
    assert machines().restore().sh("echo ok") == "ok"
