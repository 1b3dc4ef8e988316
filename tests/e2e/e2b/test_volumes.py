"""Volumes through the SDK: their contents with no sandbox running, and their mounts."""

import io
import os
import secrets

import pytest


@pytest.fixture
def volume(e2b):
    made = e2b.Volume.create(f"data-{secrets.token_hex(4)}")
    yield made
    assert e2b.Volume.destroy(made.volume_id) is True
    assert e2b.Volume.destroy(made.volume_id) is False


def test_contents(e2b, volume):
    folder = volume.make_dir("/a/b", uid=1000, gid=1001, mode=0o750, force=True)
    assert (folder.type, folder.uid, folder.gid, folder.mode) == ("directory", 1000, 1001, 0o750)
    data = os.urandom(1 << 20)
    written = volume.write_file("/a/b/é +.bin", io.BytesIO(data), uid=7, mode=0o600)
    assert (written.name, written.size, written.uid, written.mode) == (
        "é +.bin",
        len(data),
        7,
        0o600,
    )
    assert volume.read_file(written.path, format="bytes") == data
    changed = volume.update_metadata(written.path, gid=9, mode=0o644)
    assert (changed.uid, changed.gid, changed.mode) == (7, 9, 0o644)
    assert [entry.path for entry in volume.list("/", depth=2)] == ["/a", "/a/b"]

    with pytest.raises(e2b.exceptions.VolumeException, match="409"):
        volume.write_file(written.path, "other")
    with pytest.raises(e2b.NotFoundException):
        volume.make_dir("/absent/below")
    volume.remove("/a")
    with pytest.raises(e2b.NotFoundException):
        volume.read_file(written.path)


@pytest.mark.newest_sdk
def test_a_mount_shares_them(e2b, volume, run_async):
    assert volume.name in [each.name for each in e2b.Volume.list()]
    volume.write_file("/in", "given")
    with e2b.Sandbox.create(volume_mounts={"/mnt/data": volume}) as box:
        assert box.get_info().volume_mounts == [{"name": volume.name, "path": "/mnt/data"}]
        box.commands.run("cp /mnt/data/in /mnt/data/out")
        with pytest.raises(e2b.exceptions.VolumeException, match=f"409.*{box.sandbox_id}"):
            volume.write_file("/in", "other", force=True)

    async def read():
        return await (await e2b.AsyncVolume.connect(volume.volume_id)).read_file("/out")

    assert run_async(read()) == "given"


@pytest.mark.newest_sdk
def test_a_token_reaches_only_its_volume(e2b, stack, volume):
    other = e2b.Volume.create(f"other-{secrets.token_hex(4)}")
    with pytest.raises(e2b.AuthenticationException):
        volume.list("/", token=other.token)
    stack.http.with_key(other.token).delete(f"/v1/volumes/{other.name}", expect=403)
    e2b.Volume.destroy(other.volume_id)
