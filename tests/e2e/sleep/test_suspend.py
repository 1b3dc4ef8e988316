"""Pause, suspend and wake."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import wait_until
from support.leaks import assert_nothing_leaks, machine_of, stored_snapshots, vmm_pid
from support.witness import Witness

MIB = 1 << 20


def wake_and_check_clock(stack, sandbox):
    """The guest is told the time during the wake, so it can lag by no more than that takes."""
    began = time.time()
    stack.berth("wake", sandbox)
    lag = max(2, time.time() - began)
    asked = time.time()
    assert asked - lag <= float(sandbox.sh("date +%s.%N")) <= time.time() + 2


def cpu_ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def test_pause_stops_the_vcpus_and_keeps_the_memory(stack, sandbox):
    witness = Witness(sandbox)
    sandbox.exec("sh", "-c", "while :; do :; done", flags=("--detach",))
    pid = vmm_pid(stack, sandbox)
    stack.berth("pause", sandbox)
    stack.berth("pause", sandbox)
    ticks = cpu_ticks(pid)
    time.sleep(3)
    assert cpu_ticks(pid) - ticks <= 5
    assert sandbox.state == "paused"

    wake_and_check_clock(stack, sandbox)
    assert (sandbox.state, vmm_pid(stack, sandbox)) == ("running", pid)
    assert witness.ask(sandbox) == 1


def test_suspend_frees_the_node_and_wake_goes_on(stack, sandbox):
    witness = Witness(sandbox)
    for round in range(1, 6):
        sandbox.sh(f"echo {round} >>/rounds")
        machine, pid = machine_of(stack, sandbox), vmm_pid(stack, sandbox)
        stack.berth("suspend", sandbox)
        assert sandbox.state == "suspended"
        assert not Path(f"/proc/{pid}").exists()
        assert list((stack.home / "node").glob(f"*/{machine}*")) == []
        assert list((stack.home / "node").glob(f"*/*/{machine}*")) == []
        if round == 2:
            time.sleep(3)
        if round % 2:  # so that it must come from the store
            ((snapshot,),) = stack.psql(
                f"SELECT snapshot_id FROM berth_api.sandboxes WHERE id = '{sandbox}'"
            )
            stack.grpc("volume").VolumeService.EvictSnapshot(snapshot_id=snapshot)

        wake_and_check_clock(stack, sandbox)
        assert witness.ask(sandbox) == round
    assert sandbox.sh("echo 3 >/proc/sys/vm/drop_caches; cat /rounds").split() == list("12345")
    assert witness.output(sandbox) == "listening"
    assert sandbox.show()["epoch"] == 6

    sandbox.delete()
    assert_nothing_leaks(stack)
    assert stored_snapshots(stack) == set()


def test_only_changes_are_stored_and_none_in_the_clear(stack, sandbox):
    def objects():
        return {path for path in (stack.home / "store").glob(f"*/{sandbox}/**/*") if path.is_file()}

    sandbox.sh("head -c 20M /dev/urandom >/dev/shm/noise; yes canary-7f3a | head -n 9999 >/note")
    stack.berth("suspend", sandbox)
    first = objects()
    assert 20 * MIB < sum(path.stat().st_size for path in first) < 40 * MIB
    assert not any(b"canary-7f3a" in path.read_bytes() for path in first)

    stack.berth("wake", sandbox)
    stack.berth("suspend", sandbox)
    assert 0 < sum(path.stat().st_size for path in objects() - first) < 4 * MIB


def test_a_call_wakes_a_sandbox_and_a_look_does_not(stack, sandbox):
    for verb, state in (("pause", "paused"), ("suspend", "suspended")):
        stack.berth(verb, sandbox)
        stack.berth("show", sandbox)
        assert sandbox.state == state
        assert sandbox.sh("echo up") == "up"

        stack.berth(verb, sandbox)
        stack.http.put(f"{sandbox.path}/files", data=b"x", params={"path": "/x"})
        assert (sandbox.state, sandbox.show()["reason"]) == ("running", "woken by a call")


def test_a_reader_sleeps_and_wakes_with_its_command(stack, sandbox):
    script = "echo before; until [ -e /go ]; do sleep 0.1; done; echo after; exit 3"
    with stack.http.events(f"{sandbox.path}/commands", {"shell": script}) as events:
        assert [next(events).event, next(events).json["stdout"]] == ["start", "before\n"]
        stack.berth("suspend", sandbox)
        time.sleep(1)
        assert sandbox.state == "suspended"
        sandbox.sh("touch /go")
        after, exit = (event.json for event in events)
    assert (after["stdout"], exit["exit"]["code"]) == ("after\n", 3)


def test_events_tell_each_change_and_its_cause(stack, sandbox):
    with stack.http.events(f"{sandbox.path}/events") as stream:
        for verb in ("pause", "suspend", "suspend", "wake", "wake", "rm"):
            stack.berth(verb, sandbox)
        events = list(stream)
    told = [(event.json["state"], event.json["reason"]) for event in events]
    assert [state for state, _ in told[:2]] == ["creating", "running"]
    assert told[2:] == [
        ("paused", "on request"),
        ("suspended", "on request"),
        ("running", "woken on request"),
        ("deleted", "on request"),
    ]
    with stack.http.events(f"{sandbox.path}/events", last_event_id=events[3].id) as stream:
        assert list(stream) == events[4:]


def test_an_idle_sandbox_is_suspended_but_an_attached_one_is_not(stack, sandboxes):
    assert sandboxes.create().show()["idle_seconds"] == 6 * 3600
    sandbox = sandboxes.create("--idle", "2s")
    witness = Witness(sandbox)
    with stack.http.events(f"{sandbox.path}/processes/{witness.pid}/events") as events:
        next(events)
        epoch = sandbox.show()["epoch"]
        time.sleep(5)
        assert (sandbox.state, sandbox.show()["epoch"]) == ("running", epoch)
    wait_until(lambda: sandbox.state == "suspended", "an idle suspend")
    assert sandbox.show()["reason"] == "it was idle"
    assert witness.ask(sandbox) == 1


def test_a_lifetime_deletes_even_a_suspended_sandbox(stack, sandbox):
    stack.berth("suspend", sandbox)
    assert stack.http.patch(sandbox.path, {"lifetime_seconds": 1}).json["expires_at"]
    with stack.http.events(f"{sandbox.path}/events") as stream:
        assert list(stream)[-1].json["reason"] == "its lifetime ended"
    stack.http.get(sandbox.path, expect=404)


def test_racing_calls_are_put_in_order(stack, sandbox):
    witness = Witness(sandbox)
    verbs = ["pause", "suspend", "wake"] * 6
    random.Random(1).shuffle(verbs)

    def call(verb):
        answer = stack.http.post(f"{sandbox.path}:{verb}", expect=(200, 409))
        stack.http.post(f"{sandbox.path}/commands", {"shell": "echo >>/ran"})
        return answer

    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(call, verb) for verb in verbs]
        # A command that a pause has caught half-way waits for a wake.
        wait_until(
            lambda: sandbox.sh("true") == "" and all(call.done() for call in calls), timeout=300
        )
    for verb, answer in zip(verbs, (call.result() for call in calls), strict=True):
        assert answer.status == 200 or (verb == "pause" and "suspended" in answer.error["message"])
    assert sandbox.sh("wc -l </ran") == str(len(verbs))
    assert witness.ask(sandbox) == 1
    assert_nothing_leaks(stack)


def test_a_damaged_or_missing_chunk_is_named_and_never_restored(stack, sandbox):
    witness = Witness(sandbox)
    stack.berth("suspend", sandbox)
    (folder,) = (stack.home / "store").glob(f"*/{sandbox}/*/*")
    stack.grpc("volume").VolumeService.EvictSnapshot(snapshot_id=folder.name)
    chunk = max(
        (path for path in folder.rglob("*") if path.is_file()), key=lambda p: p.stat().st_size
    )
    whole = chunk.read_bytes()

    for spoil in (
        lambda: chunk.write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:]),
        chunk.unlink,
    ):
        spoil()
        refusal = stack.http.post(f"{sandbox.path}:wake", expect=500).error
        assert refusal["code"] == "data_loss"
        assert f"{folder.name}/{chunk.name}" in refusal["message"]
        assert sandbox.state == "suspended"
    chunk.write_bytes(whole)
    assert witness.ask(sandbox) == 1


def test_a_suspend_is_refused_if_the_store_lacks_its_base(stack, sandbox):
    bases = stack.home / "store/system/bases"
    aside = bases.rename(stack.home / "bases-aside")
    try:
        refusal = stack.http.post(f"{sandbox.path}:suspend", expect=500)
    finally:
        aside.rename(bases)
    assert "BERTH_STORE_URL" in refusal.error["message"]
    assert (sandbox.state, sandbox.sh("echo ok")) == ("running", "ok")


def test_a_snapshot_from_another_cpu_can_still_be_booted(stack, sandboxes, sandbox):
    witness = Witness(sandbox)
    sandbox.sh("echo kept >/file")
    with stack.fault("api.suspend.captured", "hold") as captured, ThreadPoolExecutor(1) as pool:
        suspend = pool.submit(stack.berth, "suspend", sandbox)
        captured.wait()
        ((snapshot,),) = stack.psql(
            f"SELECT id FROM berth_api.snapshots WHERE digest IS NULL AND prefix ~ '/{sandbox}/'"
        )
        record = stack.home / "node/pool/snapshots" / snapshot / "machine"
        assert b"family" in record.read_bytes()
        record.write_bytes(record.read_bytes().replace(b"family", b"FAMILY"))
        captured.release()
        suspend.result()

    refusal = stack.berth("wake", sandbox, check=False)
    assert refusal.code != 0
    assert "CPU" in refusal.err
    assert f"berth wake {sandbox} --boot" in refusal.err
    checkpoint = stack.berth("checkpoint", sandbox).out
    assert "--boot" in stack.berth("create", "--from", checkpoint, check=False).err
    assert sandboxes.create("--from", checkpoint, "--boot").sh("cat /file") == "kept"
    stack.berth("checkpoint", "rm", checkpoint)

    stack.berth("wake", sandbox, "--boot")
    assert sandbox.show()["reason"].startswith("booted from its disk")
    assert sandbox.sh("cat /file") == "kept"
    assert witness.is_gone(sandbox)

    sandbox.sh("echo later >/dev/shm/file")
    stack.berth("suspend", sandbox)
    assert sandbox.sh("cat /file /dev/shm/file").split() == ["kept", "later"]
