"""The pool, and the calls that need no object store."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import run, wait_until
from volume.node import (
    GIB,
    KIB,
    MIB,
    Node,
    contents,
    fingerprint,
    new_id,
    noise,
    punch,
    read,
    refused,
    write,
)


@pytest.fixture(scope="module")
def shared():
    with Node() as node:
        yield node.start()


@pytest.fixture(scope="module")
def base(shared):
    return shared.base()


def allocated(path):
    return os.stat(path).st_blocks * 512


def test_an_image_keeps_its_contents_and_holes(shared):
    source = shared.home / "share/sparse.ext4"
    write(source, 0, noise(MIB))
    write(source, 3 * GIB, noise(MIB + 512))
    source.chmod(0o600)
    for _ in range(2):
        made = shared.rpc.ImportImage(snapshot_id="sparse", file=source.name)
        assert (made.sealed, made.disk_bytes) == (True, 3 * GIB + MIB + 512)
    assert contents(made.path) == {"disk": fingerprint(source)}
    assert allocated(f"{made.path}/disk") < 3 * MIB


def test_disks_share_their_source_and_never_change_it(shared, base):
    first, second = shared.create_disk(base), shared.create_disk(base, 1024 * GIB)
    write(first.path, 0, b"first")
    assert (first.size_bytes, second.size_bytes) == (64 * MIB, 1024 * GIB)
    assert read(second.path, 0, MIB) == read(shared.folder(base) / "disk", 0, MIB)
    assert contents(shared.folder(base)) == base.contents
    with pytest.raises(OSError, match="Read-only"):
        write(shared.folder(base) / "memory", 0, b"x")


def test_each_call_is_safe_to_repeat(shared, base):
    disk = shared.create_disk(base, GIB)
    write(disk.path, 0, b"kept")
    assert shared.rpc.CreateDisk(disk_id=disk.disk_id, snapshot_id=base.id, size_bytes=GIB) == disk
    for _ in range(2):
        assert shared.rpc.GrowDisk(disk_id=disk.disk_id, size_bytes=2 * GIB).size_bytes == 2 * GIB
    name = new_id()
    for _ in range(2):
        made = shared.rpc.CreateSnapshot(snapshot_id=name, disk_id=disk.disk_id)
        assert read(f"{made.path}/disk", 0, 4) == b"kept"
        write(disk.path, 0, b"late")
    assert made in shared.rpc.ListPool().snapshots
    assert [shared.rpc.SealSnapshot(snapshot_id=name).sealed for _ in range(2)] == [True, True]

    for _ in range(2):
        shared.rpc.DeleteDisk(disk_id=disk.disk_id)
        shared.rpc.EvictSnapshot(snapshot_id=name)
    listed = shared.rpc.ListPool()
    assert disk.disk_id not in [each.disk_id for each in listed.disks]
    assert name not in [each.snapshot_id for each in listed.snapshots]
    assert 0 < listed.free_bytes < listed.total_bytes == 4 * GIB


def test_an_eviction_can_spare_a_snapshot_that_has_a_disk(shared, base):
    snapshot = shared.import_image()
    shared.create_disk(base)  # another's, which does not count
    disk = shared.create_disk(snapshot)
    shared.rpc.EvictSnapshot(snapshot_id=snapshot.id, unless_cloned=True)
    assert contents(shared.folder(snapshot)) == snapshot.contents

    shared.rpc.DeleteDisk(disk_id=disk.disk_id)
    for _ in range(2):
        shared.rpc.EvictSnapshot(snapshot_id=snapshot.id, unless_cloned=True)
        assert not shared.folder(snapshot).exists()


def test_an_eviction_that_races_a_new_disk_comes_wholly_before_or_after_it(shared):
    with ThreadPoolExecutor(1) as thread:
        for _ in range(20):
            snapshot = shared.import_image(parts={0: b"small"})
            made = thread.submit(shared.create_disk, snapshot)
            shared.rpc.EvictSnapshot(snapshot_id=snapshot.id, unless_cloned=True)
            if refusal := made.exception():
                assert refusal.code().name == "NOT_FOUND"
            assert shared.folder(snapshot).exists() == (refusal is None)


def test_racing_calls_agree(shared, base):
    name = new_id()

    def create(_):
        disk = shared.rpc.CreateDisk(disk_id=name, snapshot_id=base.id, size_bytes=GIB)
        snapshot = shared.rpc.CreateSnapshot(snapshot_id=name, disk_id=name)
        shared.rpc.DeleteDisk(disk_id=shared.create_disk(base).disk_id)
        shared.rpc.ListPool()
        return disk.size_bytes, snapshot.disk_bytes

    with ThreadPoolExecutor(10) as threads:
        assert set(threads.map(create, range(20))) == {(GIB, GIB)}
    assert not shared.drafts()


def test_a_snapshot_starts_with_the_disk_and_the_memory_asked_for(shared, base):
    def change(folder):
        write(folder / "memory", 20 * MIB, noise(KIB))
        punch(folder / "memory", MIB, MIB)

    disk = shared.create_disk(base)
    changed = shared.capture(disk, base, base, change)
    resized = shared.capture(disk, base, base, lambda folder: os.truncate(folder / "memory", 999))
    assert set(shared.capture(disk, base).contents) == {"disk"}
    for source in (base, changed, resized):
        expected = {"disk": base.contents["disk"], "memory": source.contents["memory"]}
        assert shared.capture(disk, base, source).contents == expected


def test_bad_requests_name_their_fault(shared, base):
    rpc, disk = shared.rpc, shared.create_disk(base, GIB).disk_id
    image = base.foundation.id
    unsealed = rpc.CreateSnapshot(snapshot_id=new_id(), disk_id=disk).snapshot_id
    create = {"disk_id": "new", "snapshot_id": base.id}
    capture = {"disk_id": disk, "snapshot_id": "new"}
    invalid, precondition = "INVALID_ARGUMENT", "FAILED_PRECONDITION"
    for call, request, code, text in [
        (rpc.CreateDisk, create | {"disk_id": "../up"}, invalid, "disk_id"),
        (rpc.CreateDisk, create | {"size_bytes": MIB}, invalid, "cannot shrink"),
        (rpc.CreateDisk, create | {"size_bytes": GIB + 1}, invalid, "multiple of 512"),
        (rpc.CreateDisk, create | {"size_bytes": 1025 * GIB}, invalid, "1 TiB"),
        (rpc.CreateDisk, create | {"snapshot_id": "absent"}, "NOT_FOUND", "snapshot absent"),
        (rpc.CreateDisk, create | {"snapshot_id": unsealed}, precondition, "not sealed"),
        (rpc.CreateDisk, {"disk_id": disk, "snapshot_id": image}, "ALREADY_EXISTS", "another"),
        (rpc.GrowDisk, {"disk_id": disk, "size_bytes": 64 * MIB}, invalid, "cannot shrink"),
        (rpc.DeleteDisk, {}, invalid, "disk_id"),
        (rpc.CreateSnapshot, capture | {"disk_id": "absent"}, "NOT_FOUND", "disk absent"),
        (rpc.CreateSnapshot, capture | {"memory_from_snapshot_id": image}, precondition, "memory"),
        (rpc.SealSnapshot, {"snapshot_id": "absent"}, "NOT_FOUND", "snapshot absent"),
        (rpc.ImportImage, {"snapshot_id": "new", "file": "../log"}, invalid, "share folder"),
        (rpc.ImportImage, {"snapshot_id": "new", "file": "absent"}, "NOT_FOUND", "absent"),
        (rpc.StoreSnapshot, {}, invalid, "snapshot is required"),
        (rpc.StoreSnapshot, {"snapshot": base.ref | {"prefix": "a/../b"}}, invalid, "prefix"),
        (rpc.StoreSnapshot, {"snapshot": base.ref | {"data_key": b"x"}}, invalid, "data_key"),
        (rpc.StoreSnapshot, {"snapshot": base.ref | {"snapshot_id": unsealed}}, precondition, ""),
        (rpc.FetchSnapshot, {}, invalid, "chain"),
        (rpc.FetchSnapshot, {"chain": [base.ref | {"digest": "/"}]}, invalid, "digest"),
        (rpc.CollectSnapshots, {"dead": [{"snapshot_id": "a"}]}, invalid, "prefix"),
    ]:
        with refused(code, text):
            call(request)
    assert not list(shared.pool.glob("*/new"))


def test_a_second_service_or_a_clean_leaves_a_running_one_alone(shared):
    elsewhere = shared.settings | {"BERTH_VOLUME_GRPC": f"unix://{shared.home}/other/grpc.sock"}
    for arguments in ([], ["--clean"]):
        result = run(*shared.process.args, *arguments, env=elsewhere, check=False)
        assert result.code != 0
        assert "locked by another process" in result.err
    assert shared.pool.is_mount()


def test_a_nearly_full_pool_refuses_new_disks_until_space_is_freed(idle_node):
    idle_node.settings["BERTH_POOL_SIZE"] = "256M"
    node = idle_node.start()
    image = node.import_image()
    hog = node.create_disk(image, GIB)
    write(hog.path, 100 * MIB, noise(node.rpc.ListPool().free_bytes - 32 * MIB))
    run("sync", hog.path)
    with refused("UNAVAILABLE", "nearly full"):
        node.create_disk(image)
    # Suspending is how room is made, so it must still work.
    node.evict(node.capture(hog, image))

    before = allocated(node.image)
    node.rpc.DeleteDisk(disk_id=hog.disk_id)
    # --clean itself waits only a few seconds for btrfs to clear it away.
    run("btrfs", "filesystem", "sync", node.pool)
    run("btrfs", "subvolume", "sync", node.pool)
    node.kill()
    node.clean()
    assert allocated(node.image) < before - 100 * MIB
    node.start().create_disk(image)


def test_clean_keeps_the_image_and_a_larger_size_grows_it(node):
    image = node.store(node.import_image())
    node.process.terminate()
    assert node.process.wait(timeout=120) == 0
    assert node.pool.is_mount()
    for _ in range(2):
        node.clean()
        assert not node.pool.is_mount()
        assert not node.loop_devices()
    node.settings["BERTH_POOL_SIZE"] = "5G"
    assert node.start().rpc.ListPool().total_bytes == 5 * GIB
    assert contents(node.folder(image)) == image.contents


@pytest.mark.parametrize("step", ["volume.pool.format", "volume.pool.mount"])
def test_a_start_that_was_killed_can_be_repeated(idle_node, step):
    with idle_node.fault(step, "kill"):
        idle_node.spawn()
        assert idle_node.process.wait(timeout=120) == -signal.SIGKILL
    wait_until(lambda: not idle_node.loop_devices(), "the loop device to go")
    idle_node.start().import_image()
    assert len(idle_node.loop_devices()) == 1
    assert not list(idle_node.home.glob("node/volume/scratch/*"))


def test_calls_that_were_killed_can_be_repeated(node):
    base = node.base()
    create = {"disk_id": "one", "snapshot_id": base.id, "size_bytes": GIB}
    capture = {"snapshot_id": "two", "disk_id": "one", "memory_from_snapshot_id": base.id}
    for step, method, request in [
        ("volume.disk.grow", "CreateDisk", create),
        ("volume.publish", "CreateSnapshot", capture),
    ]:
        with node.fault(step, "kill"), refused("UNAVAILABLE"):
            getattr(node.rpc, method)(request)
        node.restart()
        assert not node.drafts()
        made = getattr(node.rpc, method)(request)
    assert made.disk_bytes == GIB
    assert contents(made.path)["memory"] == base.contents["memory"]


def test_an_unsealed_snapshot_outlives_the_service_but_not_the_kernel(node):
    image = node.import_image()
    disk = node.create_disk(image)
    node.rpc.CreateSnapshot(snapshot_id="unsealed", disk_id=disk.disk_id)
    node.restart()
    assert "unsealed" in [each.snapshot_id for each in node.rpc.ListPool().snapshots]

    (node.pool / "boot").write_text("an earlier boot\n")
    node.restart()
    listed = node.rpc.ListPool()
    assert [each.snapshot_id for each in listed.snapshots] == [image.id]
    assert [each.disk_id for each in listed.disks] == [disk.disk_id]


def test_an_image_that_is_still_in_use_gets_no_second_loop_device(node):
    disk = node.create_disk(node.import_image())
    with open(disk.path, "r+b", buffering=0) as held_by_a_vm:
        node.kill()
        run("umount", "--lazy", node.pool)
        node.start()
        held_by_a_vm.write(b"the same file system")
        assert read(disk.path, 0, 20) == b"the same file system"
        assert len(node.loop_devices()) == 1


def test_it_starts_where_dev_has_no_loop_devices(idle_node):
    script = 'mount -t tmpfs none /dev && mknod /dev/urandom c 1 9 && exec "$0"'
    node = idle_node.start("unshare", "--mount", "sh", "-c", script)
    assert node.rpc.ListPool().total_bytes == 4 * GIB
    assert not node.pool.is_mount()


def test_an_operators_own_btrfs_is_used_and_left_mounted(idle_node):
    node, own = idle_node, idle_node.home / "own.img"
    node.pool.mkdir(parents=True)
    run("truncate", "--size", "1G", own)
    run("mkfs.btrfs", "--quiet", own)
    # A compressed extent has one address for all of its parts, which must not pass for equal.
    run("mount", "-o", "loop,compress-force=zstd", own, node.pool)
    try:
        base = node.start().base()
        disk = node.create_disk(base)
        with open(disk.path, "r+b") as file:
            os.copy_file_range(file.fileno(), file.fileno(), 4 * KIB, 20 * MIB, 20 * MIB + 4 * KIB)
        node.assert_restores(node.store(node.capture(disk, base, base)))
        node.kill()
        node.clean()
        assert node.pool.is_mount()
        assert not node.image.exists()
    finally:
        node.kill()
        run("umount", node.pool)


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("BERTH_POOL_SIZE", "1M", "at least 256M"),
        ("BERTH_STORE_TIMEOUT", "1ms", "from 1s to 1h"),
        ("BERTH_STORE_THREADS", "0", "BERTH_STORE_THREADS"),
        ("BERTH_STORE_URL", "s3://key:hunter2/x@127.0.0.1/bucket", "%2F"),
        ("BERTH_STORE_URL", "s3://key:hunter2@127.0.0.1/bucket?signature=v2", "tls=false"),
    ],
)
def test_a_wrong_setting_stops_it_at_start(idle_node, name, value, text):
    idle_node.settings[name] = value
    result = idle_node.command(check=False)
    assert result.code != 0
    assert name in result.err
    assert text in result.err
    assert "hunter2" not in result.err
    assert not idle_node.image.exists()
