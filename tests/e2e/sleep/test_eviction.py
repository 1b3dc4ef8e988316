"""A pool so tight that the inspector evicts every snapshot that no machine uses."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandboxes, Stack, wait_until
from support.leaks import assert_nothing_leaks

FREE_PERCENT = 15


@pytest.fixture(scope="module")
def tight():
    """With no warm pool, so that only the operation under test reaches a fault point."""
    with Stack({"BERTH_WARM_POOL": "0"}) as stack:
        pool = stack.home / "node/pool"
        space = os.statvfs(pool)
        blocks = space.f_bavail - space.f_blocks * FREE_PERCENT // 100
        with open(pool / "filler", "wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, blocks * space.f_frsize)
        yield stack


@pytest.fixture
def made(tight):
    with Sandboxes(tight) as sandboxes:
        yield sandboxes
    assert_nothing_leaks(tight)  # so the next eviction is of the next test's snapshot


@pytest.fixture
def subject(made):
    sandbox = made.create()
    sandbox.sh("echo held >/dev/shm/file")
    return sandbox


def suspend(stack, sandbox):
    """Returns its snapshot's folder on the node."""
    stack.berth("suspend", sandbox)
    [[id]] = stack.psql(f"SELECT snapshot_id FROM berth_api.sandboxes WHERE id = '{sandbox}'")
    return stack.home / "node/pool/snapshots" / id


def inspect_until(stack, condition):
    def holds():
        stack.psql("UPDATE berth_api.nodes SET inspect_at = now()")
        return condition()

    wait_until(holds, "the inspector to evict")


@pytest.mark.parametrize("verb", ["wake", "create", "fork", "rollback"])
def test_an_eviction_leaves_the_snapshot_of_a_machine_in_the_making(tight, made, subject, verb):
    with (
        ThreadPoolExecutor(1) as pool,
        tight.fault("VolumeService.EvictSnapshot.before", "hold") as chosen,
        tight.fault("VolumeService.EvictSnapshot.after", "hold") as ended,
        tight.fault(f"api.{verb}.prepared", "hold") as prepared,
    ):
        suspend(tight, subject)
        inspect_until(tight, lambda: chosen.reached)
        checkpoint = tight.berth("checkpoint", subject).out  # which shares that snapshot
        words = {"create": ["--from", checkpoint], "rollback": [subject, checkpoint]}
        call = pool.submit(tight.berth, verb, *words.get(verb, [subject]))
        prepared.wait()
        chosen.release()
        ended.wait()

    try:
        printed = call.result().out
    finally:
        tight.berth("checkpoint", "rm", checkpoint)
    restored = made.adopt(printed) if verb in ("create", "fork") else subject
    assert (restored.state, restored.sh("cat /dev/shm/file")) == ("running", "held")


def test_a_snapshot_that_is_evicted_as_it_arrives_is_fetched_again(tight, subject):
    folder = suspend(tight, subject)
    inspect_until(tight, lambda: not folder.exists())
    with (
        ThreadPoolExecutor(1) as pool,
        tight.fault("VolumeService.FetchSnapshot.after", "hold") as fetched,
    ):
        call = pool.submit(tight.berth, "wake", subject)
        fetched.wait()
        tight.grpc("volume").VolumeService.EvictSnapshot(
            snapshot_id=folder.name, unless_cloned=True
        )
        assert not folder.exists()
    call.result()
    assert subject.sh("cat /dev/shm/file") == "held"
