"""Making, mounting, growing, cloning and deleting volumes."""

import contextlib
import glob

import pytest

from support.leaks import assert_nothing_leaks
from volumes.disks import MIB, assert_sound, capacity


def test_a_volume_outlives_its_sandboxes(stack, volumes, sandboxes):
    volume = volumes.create()
    assert volume.show()["size_bytes"] == 10 << 30
    assert volume.name in stack.berth("volume", "ls").out
    # Nothing syncs before the sandbox is deleted.
    stack.berth("run", volume.at("/a/b"), "--", "sh", "-c", "ls -A /a/b && echo kept >/a/b/file")

    second = sandboxes.create(volume.at("//data/:rw"))
    assert second.sh("ls -A /data; cat /data/file") == "file\nkept"
    assert second.show()["volumes"] == [f"{volume}:/data"]
    assert capacity(second) > 9 << 30
    assert_sound(second)


def test_a_writer_is_alone_and_cannot_be_forked(stack, volume, sandboxes):
    writer = sandboxes.create(volume.at())
    snapshot = stack.berth("volume", "snapshot", volume.name).out
    stack.berth("suspend", writer.id)
    assert volume.show()["writer"] == writer.id
    for refusal in (
        stack.http.post("/v1/sandboxes", {"volumes": [f"{volume}:/x"]}, expect=409),
        stack.http.post("/v1/sandboxes", {"volumes": [f"{volume}:/x:ro"]}, expect=409),
        stack.http.delete(volume.path, expect=409),
        stack.http.post(f"{volume.path}:restore", {"snapshot_id": snapshot}, expect=409),
        volume.write("/file", b"x", expect=409),
        stack.http.post(f"{writer.path}:fork", expect=409),
    ):
        assert writer.id in refusal.error["message"]
        assert volume.name in refusal.error["message"]
    writer.delete()
    stack.berth("volume", "rm", volume.name)
    stack.http.get(volume.path, expect=404)


def test_of_racing_writers_one_wins(stack, volume, sandboxes):
    racers = [stack.spawn("create", volume.at()) for _ in range(4)]
    made = [out.decode().strip() for out, _ in (racer.communicate() for racer in racers) if out]
    for id in made:
        sandboxes.adopt(id)
    assert made == [volume.show()["writer"]]


def test_readers_share_a_volume_and_cannot_change_it(stack, volume, sandboxes):
    volume.write("/file", b"shared")
    reader = sandboxes.create(volume.at("/data:ro"))
    child = sandboxes.adopt(stack.berth("fork", reader.id).out)
    assert volume.show()["readers"] == sorted([reader.id, child.id])
    assert child.sh("cat /data/file") == "shared"
    assert "Read-only" in child.exec("touch", "/data/new", check=False).err
    assert child.exec("mount", "-o", "remount,rw", "/data", check=False).code != 0
    refusal = stack.http.post("/v1/sandboxes", {"volumes": [f"{volume}:/x"]}, expect=409)
    assert reader.id in refusal.error["message"] and child.id in refusal.error["message"]

    # Root can overwrite the device, but that is its own copy.
    child.sh("blockdev --setrw /dev/vdb && dd if=/dev/zero of=/dev/vdb bs=1M count=8 conv=fsync")
    stack.berth("suspend", child.id)
    checkpoint = stack.berth("checkpoint", reader.id).out
    stack.berth("rollback", reader.id, checkpoint)
    stack.berth("checkpoint", "rm", checkpoint)
    assert reader.sh("echo 3 >/proc/sys/vm/drop_caches; cat /data/file") == "shared"
    assert volume.read("/file") == b"shared"


def test_four_volumes_mount_inside_one_another(empty, volumes, sandboxes):
    inner, outer, other = (volumes.create("--from", empty.name) for _ in range(3))
    flags = inner.at("/x/y"), empty.at("/ro:ro"), other.at("/a b"), outer.at("/x")
    sandbox = sandboxes.create(*flags)
    sandbox.sh("touch /x/outer /x/y/inner '/a b/other'")
    sandbox.delete()
    assert (inner.names(), outer.names(), other.names()) == (["inner"], ["outer", "y"], ["other"])


def test_a_volume_grows_whatever_its_writer_is_doing(stack, volume, sandboxes):
    stack.berth("volume", "grow", volume.name, "128M")
    writer = sandboxes.create(volume.at())
    assert 100 * MIB < capacity(writer) < 128 * MIB
    writer.sh("echo kept >/data/file")
    for verb, size in ((None, 256), ("pause", 512), ("suspend", 20480)):
        if verb:
            stack.berth(verb, writer.id)
        stack.berth("volume", "grow", volume.name, f"{size}M")
        assert 0.9 * size * MIB < capacity(writer) < size * MIB
    refusal = stack.http.post(f"{volume.path}:grow", {"size_bytes": 64 * MIB}, expect=400)
    assert "cannot shrink" in refusal.error["message"]
    assert writer.sh("cat /data/file") == "kept"
    assert_sound(writer)


def store_size(stack):
    size = 0
    for name in glob.glob("store/*/volumes/*/*/*", root_dir=stack.home):
        with contextlib.suppress(FileNotFoundError):  # collected meanwhile
            size += (stack.home / name).stat().st_size
    return size


def test_snapshots_and_clones_copy_nothing_and_go_their_own_ways(stack, volume, volumes, sandboxes):
    writer = sandboxes.create(volume.at())
    digest = writer.sh("head -c 8M /dev/urandom | tee /data/big | md5sum; echo 1 >/data/step")
    snapshot = stack.berth("volume", "snapshot", volume.name).out
    before = store_size(stack)
    assert before > 8 * MIB
    writer.sh("echo 2 >/data/step")
    present = volumes.create("--from", volume.name, "--size", "128M")
    past = volumes.create("--from", f"{volume}@{snapshot}")
    writer.sh("echo 3 >/data/step")
    writer.delete()
    assert store_size(stack) < before + MIB
    assert [each.read("/step") for each in (past, present, volume)] == [b"1\n", b"2\n", b"3\n"]

    stack.berth("volume", "restore", volume.name, snapshot)
    assert volume.read("/step") == b"1\n"
    assert snapshot in stack.berth("volume", "snapshots", volume.name).out
    stack.berth("volume", "forget", volume.name, snapshot)
    assert stack.berth("volume", "snapshots", volume.name, "--json").json == []

    stack.berth("volume", "rm", volume.name, past.name)
    assert_nothing_leaks(stack)
    survivor = sandboxes.create(present.at())
    assert survivor.sh("md5sum </data/big") == digest
    assert_sound(survivor)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 400, "name"),
        ({"name": "../x"}, 400, "name"),
        ({"name": "-x"}, 400, "name"),
        ({"name": "x" * 64}, 400, "name"),
        ({"name": "x", "size_bytes": 0}, 400, "from 16M to 1T"),
        ({"name": "x", "size_bytes": 64 * MIB + 1}, 400, "whole MiB"),
        ({"name": "x", "size_bytes": 2 << 40}, 400, "from 16M to 1T"),
        ({"name": "x", "source": "absent"}, 404, "absent"),
        ({"name": "x", "source": "EMPTY@absent"}, 404, "no snapshot"),
        ({"name": "x", "source": "EMPTY", "size_bytes": 32 * MIB}, 400, "at least 64M"),
        ({"name": "EMPTY"}, 409, "already exists"),
    ],
)
def test_a_bad_volume_is_refused(stack, empty, body, status, words):
    body = {k: v.replace("EMPTY", empty.name) if k != "size_bytes" else v for k, v in body.items()}
    assert words in stack.http.post("/v1/volumes", body, expect=status).error["message"]


@pytest.mark.parametrize(
    ("mounts", "status", "words"),
    [
        (["a"], 400, "NAME:/path"),
        (["a:/x:readonly"], 400, "NAME:/path:ro"),
        (["/host/folder:/x"], 400, "name"),
        (["a:x"], 400, "absolute"),
        (["a://"], 400, "root folder"),
        (["a:/x/../proc"], 400, '".."'),
        (["a://proc/x"], 400, "/proc"),
        (["a:/x\n"], 400, "control character"),
        (["a:/x", "a:/y"], 400, "twice"),
        (["a:/x", "b:/x/"], 400, "there too"),
        ([f"v{n}:/{n}" for n in range(5)], 400, "at most 4"),
        (["EMPTY:/a:ro", "absent:/x"], 404, 'no volume "absent"'),
        (["EMPTY:/etc/passwd:ro"], 400, "/etc/passwd"),
    ],
)
def test_a_bad_mount_is_refused_and_holds_nothing(stack, empty, mounts, status, words):
    body = {"volumes": [mount.replace("EMPTY", empty.name) for mount in mounts]}
    assert words in stack.http.post("/v1/sandboxes", body, expect=status).error["message"]
    assert empty.show()["readers"] == []


def test_volumes_belong_to_their_project(stack, empty):
    stack.http.post("/v1/projects", {"name": "neighbour"}, expect=201)
    key = stack.http.post("/v1/keys", {"project": "neighbour"}, expect=201).json["key"]
    neighbour = stack.http.with_key(key)
    assert neighbour.get("/v1/volumes").json["volumes"] == []
    neighbour.delete(empty.path, expect=404)
    neighbour.get(f"{empty.path}/files:list", params={"path": "/"}, expect=404)
    neighbour.put(f"{empty.path}/files", data=b"x", params={"path": "/x"}, expect=404)
    neighbour.post("/v1/volumes", {"name": "copy", "source": empty.name}, expect=404)
    neighbour.post("/v1/sandboxes", {"volumes": [f"{empty}:/x:ro"]}, expect=404)

    neighbour.post("/v1/volumes", {"name": empty.name, "size_bytes": 16 * MIB}, expect=201)
    assert "volumes" in stack.http.delete("/v1/projects/neighbour", expect=409).error["message"]
    neighbour.delete(empty.path)
    stack.http.delete("/v1/projects/neighbour")
    assert empty.show()["size_bytes"] == 64 * MIB
