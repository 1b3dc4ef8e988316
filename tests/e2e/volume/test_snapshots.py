"""Storing, fetching and collecting, the same on each kind of store."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from volume.node import GIB, KIB, MIB, Node, contents, new_id, noise, punch, refused, write


class FolderObjects:
    def __init__(self, folder):
        self.folder = folder

    def keys(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.stat().st_size for path in files}

    def get(self, key):
        return (self.folder / key).read_bytes()

    def put(self, key, data):
        (self.folder / key).write_bytes(data)

    def delete(self, key):
        (self.folder / key).unlink()


class BucketObjects:
    PREFIX = "some/where/"

    def __init__(self, minio):
        self.minio = minio
        self.bucket = new_id()
        self.path = f"{self.bucket}/{self.PREFIX}"

    def keys(self):
        found = self.minio.objects(self.bucket)
        assert all(key.startswith(self.PREFIX) for key in found)
        return {key.removeprefix(self.PREFIX): size for key, size in found.items()}

    def get(self, key):
        return self.minio.request("GET", f"/{self.path}{key}").stdout

    def put(self, key, data):
        self.minio.request("PUT", f"/{self.path}{key}", data)

    def delete(self, key):
        self.minio.request("DELETE", f"/{self.path}{key}")


@pytest.fixture(scope="module", params=["folder", "v2", "v4"])
def node(request):
    with Node() as made:
        if request.param == "folder":
            made.objects = FolderObjects(made.home / "store")
        else:
            minio = request.getfixturevalue("minio")
            made.objects = BucketObjects(minio)
            url = minio.store_url(made.objects.path, signature=request.param)
            made.settings["BERTH_STORE_URL"] = url
        yield made.start()


@pytest.fixture(scope="module")
def base(node):
    return node.base()


def objects_of(node, snapshot, kind=""):
    start = f"{snapshot.prefix}/{kind}"
    return {key: size for key, size in node.objects.keys().items() if key.startswith(start)}


def test_a_chain_comes_back_to_an_empty_pool(node, base):
    child = node.store(node.child(base))
    node.wipe()
    node.assert_restores(child)
    assert contents(node.folder(base)) == base.contents
    assert contents(node.folder(base.foundation)) == base.foundation.contents


def test_only_changes_are_stored_and_nothing_in_the_clear(node, base):
    disk = node.create_disk(base, 100 * GIB)
    write(disk.path, 50 * GIB, noise(3 * MIB))
    write(disk.path, 60 * GIB, bytes(16 * MIB))
    write(disk.path, 70 * GIB, b"a telling phrase " * 100_000)
    punch(disk.path, 0, 2 * MIB)
    child = node.store(node.capture(disk, base, base))

    stored = objects_of(node, child)
    assert 3 * MIB < child.stored_bytes < 3 * MIB + 16 * KIB
    assert child.stored_bytes == child.whole_bytes == sum(stored.values())
    assert len(stored) == 4
    for key in stored:
        assert b"telling" not in node.objects.get(key)
        assert b"memory" not in node.objects.get(key)
    node.assert_restores(child)


def test_each_suspend_sends_only_what_is_new_even_after_a_fetch(node, base):
    last = None
    for turn in range(4):
        disk = node.create_disk(last or base)
        write(disk.path, (30 + turn) * MIB, noise(MIB))

        def touch(folder, turn=turn):
            write(folder / "memory", (10 + turn) * MIB, noise(MIB))

        last = node.store(node.capture(disk, base, last or base, touch), last)
        assert 2 * MIB < last.stored_bytes < 2 * MIB + 16 * KIB
        if turn % 2:
            node.wipe()
        node.assert_restores(last)


def test_random_histories_come_back_exactly(node, base):
    dice = random.Random(7)

    def scribble(path):
        for _ in range(dice.randrange(8)):
            offset, size = dice.randrange(6 * MIB), dice.choice([1, 4 * KIB, 70_001, MIB])
            if dice.random() < 0.25 and os.path.exists(path):
                punch(path, offset, size)
            else:
                write(path, offset, dice.choice([dice.randbytes, bytes])(size))

    def edit(folder):
        scribble(folder / "memory")
        for name in dice.sample(["state", "machine", "extra"], dice.randrange(4)):
            write(folder / name, 0, dice.randbytes(dice.choice([0, 30, 13_001, 20_000])))
        if dice.random() < 0.3 and (folder / "memory").exists():
            os.truncate(folder / "memory", dice.choice([MIB + 17, 3 * MIB, 32 * MIB]))

    history = []
    for _ in range(16):
        source = dice.choice(history[-3:] or [base])
        disk = node.create_disk(source)
        scribble(disk.path)
        memories = [each for each in [base, *history] if "memory" in each.contents]
        memory_from = dice.choice([None, dice.choice(memories), memories[-1], memories[-1]])
        made = node.capture(disk, base, memory_from, edit)
        # Any earlier snapshot will do as `previous`, even one of another line.
        previous = dice.choice([source, source, dice.choice([base, *history])])
        history.append(node.store(made, previous))
        if dice.random() < 0.5:
            node.assert_restores(made)

    living = history[::3]
    node.collect([each for each in history if each not in living], living)
    for snapshot in living:
        node.assert_restores(snapshot)


@pytest.mark.parametrize("loss", ["evicted", "manifest"])
def test_a_previous_that_cannot_be_used_is_passed_over(node, base, loss):
    first = node.store(node.child(base, MIB))
    second = node.capture(node.create_disk(first), base, first)
    if loss == "evicted":
        node.evict(first)
    else:
        node.objects.delete(*objects_of(node, first, "manifest"))
    assert node.store(second, first).stored_bytes > MIB
    assert list(node.collect([first], [second]).gone_snapshot_ids) == [first.id]
    node.assert_restores(second)


def test_storing_again_adds_nothing(node, base):
    child = node.store(node.child(base))
    digest, stored = child.digest, objects_of(node, child)
    node.store(child)
    assert (child.digest, child.stored_bytes, objects_of(node, child)) == (digest, 0, stored)
    assert child.whole_bytes == sum(stored.values())


@pytest.mark.parametrize("kind", ["chunk", "manifest"])
def test_a_damaged_or_missing_object_is_named_and_never_restored(node, base, kind):
    child = node.store(node.child(base, 4 * MIB))
    node.evict(child)
    key = min(objects_of(node, child, kind))
    whole = node.objects.get(key)
    another = node.objects.get(max(objects_of(node, child, "chunk")))
    flipped = whole[:40] + bytes([whole[40] ^ 1]) + whole[41:]

    for damaged in (flipped, whole[:-1], b"", whole + bytes(MIB), another, None):
        if damaged is None:
            node.objects.delete(key)
        else:
            node.objects.put(key, damaged)
        with refused("DATA_LOSS", key):
            node.fetch(child)
        assert not node.folder(child).exists()
        assert not node.drafts()

    node.objects.put(key, whole)
    node.assert_restores(child)


def test_another_key_or_a_wrong_chain_opens_nothing(node, base):
    child = node.store(node.child(base, MIB))
    node.evict(child)
    with refused("DATA_LOSS", "another key"):
        node.rpc.FetchSnapshot(chain=[*base.chain, child.ref | {"data_key": bytes(32)}])
    with refused("DATA_LOSS", "another snapshot"):
        node.rpc.FetchSnapshot(chain=[*base.chain, child.ref | {"snapshot_id": new_id()}])
    with refused("INVALID_ARGUMENT", f"rests on {base.id}"):
        node.rpc.FetchSnapshot(chain=[base.foundation.ref, child.ref])
    assert not node.folder(child).exists()


def test_collection_keeps_exactly_what_the_living_use(node, base):
    first = node.store(node.child(base, 6 * MIB))
    disk = node.create_disk(first)
    # All of the first chunk, and so much of the second that its rest is sent again.
    write(disk.path, 8 * MIB, noise(4 * MIB - 64 * KIB))
    second = node.store(node.capture(disk, base, first), first)
    assert 4 * MIB < second.stored_bytes < 4 * MIB + 16 * KIB

    reply = node.collect([first], [second])
    assert not reply.gone_snapshot_ids
    assert len(objects_of(node, first)) == 1
    assert reply.freed_bytes == first.stored_bytes - sum(objects_of(node, first).values())
    assert second.whole_bytes == sum((objects_of(node, first) | objects_of(node, second)).values())
    node.assert_restores(second)

    assert set(node.collect([first, second], []).gone_snapshot_ids) == {first.id, second.id}
    assert not objects_of(node, first) | objects_of(node, second)
    assert list(node.collect([first], []).gone_snapshot_ids) == [first.id]


def test_collection_removes_nothing_when_in_doubt(node, base):
    dead, living = (node.store(node.child(base, MIB)) for _ in range(2))
    before = objects_of(node, dead)
    with refused("INVALID_ARGUMENT", "given twice"):
        node.collect([dead], [dead])
    node.objects.delete(*objects_of(node, living, "manifest"))
    with refused("DATA_LOSS", living.id):
        node.collect([dead], [living])
    assert objects_of(node, dead) == before


def test_collection_is_safe_while_a_snapshot_is_written(node, base):
    first = node.store(node.child(base))
    second = node.store(node.capture(node.create_disk(first), base, first), first)
    disk = node.create_disk(second)
    write(disk.path, 8 * MIB, noise(2 * MIB))
    third = node.capture(disk, base, second)

    with ThreadPoolExecutor() as threads, node.fault("volume.store.manifest", "hold") as held:
        storing = threads.submit(node.store, third, second)
        held.wait()
        assert node.collect([first], [second, third]).freed_bytes > 0
        held.release()
        storing.result()
    assert node.collect([first, second], [third]).freed_bytes > 2 * MIB
    node.assert_restores(third)


def test_a_snapshot_that_is_evicted_on_its_way_is_not_stored(node, base):
    child = node.child(base)
    with ThreadPoolExecutor() as threads, node.fault("volume.store.plan", "hold") as held:
        storing = threads.submit(node.store, child)
        held.wait()
        node.evict(child)
    with refused("NOT_FOUND", "evicted"):
        storing.result()
    assert not objects_of(node, child, "manifest")


@pytest.mark.parametrize("step", ["volume.store.chunk", "volume.store.manifest"])
def test_a_store_that_was_killed_can_be_repeated_and_collected(node, base, step):
    child = node.child(base)
    with node.fault(step, "kill"), refused("UNAVAILABLE"):
        node.store(child)
    node.restart()
    assert not objects_of(node, child, "manifest")
    node.assert_restores(node.store(child))

    with node.fault("volume.collect.object", "kill"), refused("UNAVAILABLE"):
        node.collect([child], [])
    node.restart()
    assert not objects_of(node, child, "manifest")
    assert list(node.collect([child], []).gone_snapshot_ids) == [child.id]
    assert not objects_of(node, child)


@pytest.mark.parametrize("step", ["volume.fetch.chunk", "volume.publish"])
def test_a_fetch_that_was_killed_leaves_nothing(node, base, step):
    child = node.store(node.child(base))
    node.evict(child)
    with node.fault(step, "kill"), refused("UNAVAILABLE"):
        node.fetch(child)
    node.restart()
    assert not node.folder(child).exists()
    assert not node.drafts()
    node.assert_restores(child)


def test_fetches_of_one_snapshot_share_the_work(node, base):
    child = node.store(node.child(base))
    node.evict(child)
    with ThreadPoolExecutor(8) as threads, node.fault("volume.publish", "hold") as held:
        fetches = [threads.submit(node.fetch, child) for _ in range(8)]
        held.wait()
        # The first has all that it needs. Any other that turned to the store would now fail.
        node.collect([child], [])
        assert len(node.drafts()) == 1
        held.release()
        assert all(contents(fetch.result().path) == child.contents for fetch in fetches)
