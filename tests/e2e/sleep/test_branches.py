"""Checkpoints, rollback and fork."""

import re
from pathlib import Path

import pytest

from support import wait_until
from support.leaks import assert_nothing_leaks, stored_snapshots, vmm_pid
from support.witness import Witness


def checkpoints(stack, sandbox):
    return stack.berth("checkpoint", "ls", sandbox, "--json").json


def test_rollback_and_create_from_a_checkpoint(stack, sandboxes):
    sandbox = sandboxes.create("--env", "A=1", "--env", "B=1", "--allow", "old.test")
    witness = Witness(sandbox)
    sandbox.sh("echo one >/file")
    pid = vmm_pid(stack, sandbox)
    first = stack.berth("checkpoint", sandbox).out
    assert (sandbox.state, vmm_pid(stack, sandbox)) == ("running", pid)
    assert witness.ask(sandbox) == 1
    sandbox.sh("echo two >/file")
    second = stack.berth("checkpoint", sandbox).out
    assert [listed["id"] for listed in checkpoints(stack, sandbox)] == [first, second]

    stack.http.put(f"{sandbox.path}/policy", {"allow": ["new.test"]})
    stack.berth("rollback", sandbox, first)
    assert (sandbox.sh("cat /file"), witness.ask(sandbox)) == ("one", 1)
    assert sandbox.show()["policy"]["allow"] == ["new.test"]

    # The second rests on the first's objects, and outlives both it and their sandbox.
    stack.berth("checkpoint", "rm", first)
    sandbox.delete()
    assert_nothing_leaks(stack)
    for cached in stored_snapshots(stack):
        stack.grpc("volume").VolumeService.EvictSnapshot(snapshot_id=cached)
    copy = sandboxes.create("--from", second, "--env", "B=2")
    assert (copy.sh("cat /file"), witness.ask(copy)) == ("two", 2)
    assert copy.sh("echo $A $B $(hostname)") == f"1 2 {copy}"
    assert copy.show()["policy"]["allow"] == []

    stack.http.post(f"{copy.path}:rollback", {"checkpoint_id": second}, expect=400)
    stack.http.post(f"{copy.path}:rollback", {"checkpoint_id": first}, expect=404)
    stack.http.post("/v1/sandboxes", {"checkpoint_id": second, "cpus": 2}, expect=400)
    stack.berth("checkpoint", "rm", second)
    copy.delete()
    assert_nothing_leaks(stack)
    assert stored_snapshots(stack) == set()


@pytest.mark.parametrize(("verb", "state"), [("pause", "paused"), ("suspend", "suspended")])
def test_a_sleeping_sandbox_branches_without_waking(stack, sandboxes, verb, state):
    sandbox = sandboxes.create()
    sandbox.sh("echo held >/dev/shm/file")
    stack.berth(verb, sandbox)
    checkpoint = stack.berth("checkpoint", sandbox).out
    child = sandboxes.adopt(stack.berth("fork", sandbox).out)
    assert sandbox.state == state
    assert child.sh("cat /dev/shm/file") == "held"
    stack.berth("rollback", sandbox, checkpoint)
    assert (sandbox.state, sandbox.sh("cat /dev/shm/file")) == ("running", "held")
    stack.berth("checkpoint", "rm", checkpoint)


def test_rolling_checkpoints_keep_the_last_few(stack, sandboxes):
    sandbox = sandboxes.create("--checkpoint-every", "1m", "--keep", "2")
    witness = Witness(sandbox)
    by_hand = stack.berth("checkpoint", sandbox).out
    taken = []
    for _ in range(3):
        stack.psql(
            f"""UPDATE berth_api.sandboxes SET checkpointed_at = now() - interval '1 minute'
                WHERE id = '{sandbox}'"""
        )
        wait_until(lambda: checkpoints(stack, sandbox)[-1]["id"] not in (by_hand, *taken))
        taken.append(checkpoints(stack, sandbox)[-1]["id"])
    assert [listed["id"] for listed in checkpoints(stack, sandbox)] == [by_hand, *taken[1:]]

    witness.ask(sandbox)
    stack.berth("rollback", sandbox, taken[1])
    assert witness.ask(sandbox) == 1
    sandbox.delete()
    assert [listed["id"] for listed in checkpoints(stack, sandbox)] == [by_hand]
    stack.berth("checkpoint", "rm", by_hand)


def memory_file(pid):
    """The device and inode that a VMM maps privately as its guest's memory."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    return re.search(r" rw-p \S+ (\S+ \d+) .*memory", maps)[1]


def test_fork_makes_living_copies_that_outlive_their_parent(stack, sandboxes):
    parent = sandboxes.create("--env", "A=1", "--label", "k=v", "--allow", "a.test")
    witness = Witness(parent)
    parent.sh("echo parent >/file")
    witness.ask(parent)
    children = [
        sandboxes.adopt(id) for id in stack.berth("fork", parent, "--count", "3").out.split()
    ]
    assert len(children) == 3
    assert len({memory_file(vmm_pid(stack, child)) for child in children}) == 1

    identity = "hostname; cat /etc/machine-id; od -An -N16 -tx8 /dev/urandom"
    identities = [sandbox.sh(identity).split("\n") for sandbox in (parent, *children)]
    assert [len(set(values)) for values in zip(*identities, strict=True)] == [4, 4, 4]
    for child in children:
        child.sh("echo $A $(hostname) >>/file")
    assert (witness.ask(parent), parent.sh("cat /file")) == (2, "parent")

    parent.delete()
    assert_nothing_leaks(stack)
    stack.berth("suspend", children[0])
    grandchild = sandboxes.adopt(stack.berth("fork", children[1]).out)
    assert witness.ask(grandchild) == 2
    for child in children:
        assert (witness.ask(child), child.sh("cat /file")) == (2, f"parent\n1 {child}")
        shown = child.show()
        assert (shown["parent_id"], shown["labels"]) == (parent.id, {"k": "v"})
        assert shown["policy"]["allow"] == ["a.test"]


def test_a_fork_makes_all_of_its_children_or_none(stack, sandbox):
    for count in (0, 65):
        stack.http.post(f"{sandbox.path}:fork", {"count": count}, expect=400)
    with stack.fault("api.fork.started"):
        stack.http.post(f"{sandbox.path}:fork", {"count": 3}, expect=500)
    assert [listed["id"] for listed in stack.berth("ls", "--json").json] == [sandbox.id]
    assert sandbox.sh("echo ok") == "ok"
    assert_nothing_leaks(stack)


def test_more_dead_relatives_than_one_request_holds_are_collected(stack):
    stack.psql(
        "INSERT INTO berth_api.dead_snapshots SELECT 'many' || n, '', 'many', 'many/' || n, now()"
        " FROM generate_series(0, 10000) n"
    )
    left = "SELECT 1 FROM berth_api.dead_snapshots WHERE family_id = 'many' LIMIT 1"
    wait_until(lambda: not stack.psql(left), "the family to be collected")
