"""What sleep, going back, deaths and crashes do to a volume."""

import os
import signal

import pytest

from support import wait_until
from support.leaks import assert_nothing_leaks, vmm_pid
from volumes.disks import assert_sound

# Holds one file open and keeps making others, so that the guest always has dirty state.
COUNT = """exec 3>>/data/count
for ((n = 1; ; n++)); do echo $n >&3; mkdir /data/d$n; sleep 0.05; done"""


def start_counting(sandbox):
    pid = sandbox.exec("bash", "-c", COUNT, flags=["--detach"]).out
    wait_until(lambda: counted(sandbox) > 0, "the first number")
    return pid


def counted(sandbox, *, cut_off=False):
    """How far it got, with no number lost or repeated.

    If its VM was cut off, ext4 may give zeros for an end that was never synced.
    """
    text = sandbox.sh("cat /data/count || true")
    numbers = (text.rstrip("\0") if cut_off else text).split()
    assert numbers == [str(n + 1) for n in range(len(numbers))]
    return len(numbers)


def test_a_writer_goes_on_after_a_suspend_and_the_loss_of_the_pool(
    stack, volume, volumes, empty, sandboxes
):
    unused = volumes.create("--from", empty.name)
    unused.write("/file", b"a plain secret, " * 64)
    writer = sandboxes.create(volume.at())
    pid = start_counting(writer)
    before = counted(writer)

    stack.down()
    (stack.home / "node/pool.img").unlink()
    for path in stack.home.glob("store/*/volumes/*/*/*"):
        assert b"plain secret" not in path.read_bytes()
    stack.up()

    assert unused.read("/file") == b"a plain secret, " * 64
    woken = counted(writer)
    assert woken >= before
    wait_until(lambda: counted(writer) > woken, "the count to go on")
    stack.berth("kill", writer.id, pid)
    assert_sound(writer)


def test_going_back_leaves_the_volume_as_it_is(stack, volume, sandboxes):
    writer = sandboxes.create(volume.at())
    start_counting(writer)
    writer.sh("echo old >/root/file")
    checkpoint = stack.berth("checkpoint", writer.id).out
    writer.sh("echo new | tee /root/file >/data/file")

    refusal = stack.http.post(f"{writer.path}:rollback", {"checkpoint_id": checkpoint}, expect=409)
    assert "--boot" in refusal.error["message"]
    before = counted(writer)
    stack.berth("rollback", writer.id, checkpoint, "--boot")
    assert writer.sh("cat /root/file /data/file") == "old\nnew"
    assert counted(writer, cut_off=True) >= before
    assert_sound(writer)

    copy = sandboxes.create("--from", checkpoint)
    stack.berth("checkpoint", "rm", checkpoint)
    assert copy.sh("cat /root/file; ls -A /data") == "old"
    assert copy.show()["volumes"] == []


def test_a_checkpoint_without_volumes_restores_with_one(stack, volume, sandboxes):
    plain = sandboxes.create()
    plain.sh("echo memory >/dev/shm/file")
    checkpoint = stack.berth("checkpoint", plain.id).out
    copy = sandboxes.create("--from", checkpoint, volume.at())
    stack.berth("checkpoint", "rm", checkpoint)
    copy.sh("cp /dev/shm/file /data")
    assert volume.read("/file") == b"memory\n"


def test_a_death_keeps_what_was_synced(stack, volume, sandboxes):
    writer = sandboxes.create(volume.at())
    start_counting(writer)
    checkpoint = stack.berth("checkpoint", writer.id).out
    writer.sh("echo synced >/data/file && sync /data/file")
    stored = volume.show()["stored_at"]
    os.kill(vmm_pid(stack, writer), signal.SIGKILL)
    wait_until(lambda: volume.show()["stored_at"] > stored, "the volume to be stored")
    assert writer.state == "failed"

    stack.berth("wake", writer.id)
    stack.berth("checkpoint", "rm", checkpoint)
    assert writer.sh("cat /data/file") == "synced"
    assert counted(writer, cut_off=True) > 0
    assert_sound(writer)


def test_a_writer_stays_if_its_volume_cannot_be_stored(stack, volume, sandboxes):
    writer = sandboxes.create(volume.at())
    writer.sh("echo kept >/data/file")
    with stack.fault("volume.store.manifest"):
        refusal = stack.http.delete(writer.path, expect=range(500, 600))
    assert "was not deleted" in refusal.error["message"]
    assert writer.sh("cat /data/file") == "kept"


CRASHES = [
    ("api", "api.suspend.volume-stored", "suspend"),
    ("api", "api.delete.volume-copied", "rm"),
    ("volume", "volume.store.chunk", "suspend"),
    ("vm", "vm.start.configured", "wake"),
    ("api", "api.wake.started", "wake"),
]


def test_crashes_lose_nothing(stack, volume, sandboxes):
    writer = sandboxes.create(volume.at())
    pid = start_counting(writer)
    for service, point, verb in CRASHES:
        before = counted(writer)
        if verb == "wake":
            stack.berth("suspend", writer.id)
        old_pid = stack.pid(service)
        with stack.fault(point, "kill") as fault:
            # With no Idempotency-Key, what is interrupted is undone.
            method, suffix = ("DELETE", "") if verb == "rm" else ("POST", f":{verb}")
            try:
                stack.http.request(method, writer.path + suffix, expect=range(500, 600))
            except ConnectionError:
                assert service == "api"
            assert fault.reached
        stack.wait_restarted(service, old_pid)
        wait_until(lambda n=before: counted(writer) > n, f"the count to go on after {point}")
    stack.berth("kill", writer.id, pid)
    assert_sound(writer)
    assert_nothing_leaks(stack)


def test_a_write_that_the_api_dies_in_is_undone(stack, volume):
    old_pid = stack.pid("api")
    with stack.fault("api.helper.volume-stored", "kill"), pytest.raises(ConnectionError):
        volume.write("/lost", b"x")
    stack.wait_restarted("api", old_pid)
    volume.write("/kept", b"x")
    assert volume.names() == ["kept"]
    assert_nothing_leaks(stack)
