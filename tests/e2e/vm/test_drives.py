"""Drives in place of the placeholders, under every driver."""

import contextlib
from pathlib import Path

import pytest

from vm.node import MIB, new_id, refused

SIZE = "df -B1 --output=size /data | tail -1"


def mounted(disk):
    return [{"disk_path": disk.path, "mount": {"path": "/data"}}]


def test_drives_take_the_places_of_a_bases_placeholders(node, machines):
    def drives(machine):
        """Each one's size and first bytes, as the guest has them."""
        script = """for name in vdb vdc vdd vde; do
            read -r sectors </sys/block/$name/size; read -r -n 64 text </dev/$name
            echo $((sectors * 512)) $text
        done"""
        return machine.sh(script).splitlines()

    sizes = [64 * MIB, 65 * MIB, 66 * MIB]
    with contextlib.ExitStack() as cleanup:
        disks = [node.volumes.CreateBlankDisk(disk_id=new_id(), size_bytes=size) for size in sizes]
        for disk in disks:
            cleanup.callback(node.volumes.DeleteDisk, disk_id=disk.disk_id)
            with Path(disk.path).open("r+") as file:
                file.write(f"{disk.disk_id}\n")

        swapped = machines().restore(drives=[{"disk_path": disk.path} for disk in disks])
        cleanup.callback(node.vms.Destroy, vm_id=swapped.id)
        expected = [f"{size} {disk.disk_id}" for size, disk in zip(sizes, disks, strict=True)]
        assert drives(swapped) == [*expected, "4096"]

        swapped.sh("echo far | dd of=/dev/vdd bs=1M seek=65 conv=fsync")
        with Path(disks[2].path).open("rb") as file:
            file.seek(65 * MIB)
            assert file.read(4) == b"far\n"
        assert drives(machines().restore()) == ["4096"] * 4


def test_a_drive_is_mounted_grown_and_restored(node, machines):
    disk = node.volumes.CreateBlankDisk(disk_id=new_id(), size_bytes=64 * MIB)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(node.volumes.DeleteDisk, disk_id=disk.disk_id)
        formatter = machines().restore(drives=[{"disk_path": disk.path}])
        formatter.sh("mke2fs -q -t ext4 -b 4096 /dev/vdb && sync")
        formatter.delete()

        first = machines().restore(drives=mounted(disk))
        first.sh("echo kept >/data/file")
        node.crash("vm")
        node.volumes.GrowDisk(disk_id=disk.disk_id, size_bytes=256 * MIB)
        node.vms.GrowDrives(vm_id=first.id)
        assert 200 * MIB < int(first.sh(SIZE)) < 256 * MIB
        snapshot = first.capture()
        first.delete()

        node.volumes.GrowDisk(disk_id=disk.disk_id, size_bytes=512 * MIB)
        second = machines(snapshot).restore(drives=mounted(disk))
        assert 450 * MIB < int(second.sh(SIZE)) < 512 * MIB
        assert second.sh("echo 3 >/proc/sys/vm/drop_caches; cat /data/file") == "kept"
        second.delete()


@pytest.mark.parametrize(
    ("drives", "words"),
    [([{"disk_path": "/absent"}], "drive 0: disk_path"), ([{}] * 5, "at most 4 drives")],
)
def test_bad_drives_start_nothing(node, machines, drives, words):
    machine = machines()
    with refused("INVALID_ARGUMENT", words):
        machine.restore(drives=drives)
    assert machine.id not in node.listed()
