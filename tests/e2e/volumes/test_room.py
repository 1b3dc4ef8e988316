"""Quotas, freed blocks and a pool that is nearly full."""

import os

import pytest

from support import wait_until
from support.leaks import machine_of
from volumes.disks import MIB


def images_of(stack, sandbox):
    """The files of its root disk and its one volume."""
    machine = machine_of(stack, sandbox)
    [[drive]] = stack.psql(f"SELECT id FROM berth_api.drives WHERE machine_id = '{machine}'")
    return {
        where: stack.home / f"node/pool/disks/{id}/disk"
        for where, id in (("/root", machine), ("/data", drive))
    }


def allocated(path):
    with open(path, "rb") as image:
        os.fsync(image.fileno())
    return path.stat().st_blocks * 512


def test_a_guest_that_fills_its_disks_harms_no_neighbour(stack, volume, sandboxes):
    greedy, neighbour = sandboxes.create(volume.at()), sandboxes.create()
    # Reserving blocks fills the root's file system without writing gigabytes.
    greedy.sh("fallocate -l $(($(df -B1 --output=avail / | tail -1) - (8 << 20))) /root/most")
    for target in ("/root/rest", "/data/all", "/dev/vdb seek=64"):
        flood = f"dd if=/dev/zero bs=1M count=256 conv=fsync of={target}"
        result = greedy.exec("bash", "-c", flood, check=False)
        assert result.code != 0
        assert "No space left" in result.err
    images = images_of(stack, greedy)
    assert images["/data"].stat().st_size == 64 * MIB
    assert images["/root"].stat().st_size == greedy.show()["disk_bytes"]
    neighbour.sh("dd if=/dev/zero of=/root/file bs=1M count=16 conv=fsync")
    assert greedy.sh("rm /data/all && echo room >/data/file && cat /data/file") == "room"


@pytest.mark.parametrize("where", ["/root", "/data"])
def test_freed_blocks_return_to_the_pool(stack, volume, sandboxes, where):
    sandbox = sandboxes.create(volume.at())
    image = images_of(stack, sandbox)[where]
    before = allocated(image)
    sandbox.sh(f"dd if=/dev/zero of={where}/file bs=1M count=32 conv=fsync")
    assert allocated(image) > before + 24 * MIB
    sandbox.sh(f"rm {where}/file && sync")
    wait_until(lambda: allocated(image) < before + 8 * MIB, "the blocks to be discarded")


def test_a_nearly_full_pool_refuses_new_work_first(stack, volume, empty, sandboxes):
    running = sandboxes.create(volume.at())
    pool = stack.home / "node/pool"
    space = os.statvfs(pool)
    reserve = min(space.f_blocks * space.f_frsize // 20, 2 << 30)
    filler = pool / "filler"
    try:
        with open(filler, "wb") as file:
            os.posix_fallocate(file.fileno(), 0, space.f_bavail * space.f_frsize - reserve // 2)
        for path, body in (
            ("/v1/volumes", {"name": "late"}),
            ("/v1/sandboxes", {"volumes": [f"{empty}:/x:ro"]}),
        ):
            assert "nearly full" in stack.http.post(path, body, expect=503).error["message"]
        running.sh("dd if=/dev/zero of=/data/file bs=1M count=16 conv=fsync")
        stack.berth("suspend", running.id)
    finally:
        filler.unlink()

    wait_until(lambda: stack.berth("wake", running.id, check=False).code == 0, "room to return")
    assert running.sh("stat -c %s /data/file") == str(16 * MIB)
