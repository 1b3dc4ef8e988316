"""Makes a root disk from a tree, and says where on the builder's own disk its bytes lie."""

import contextlib
import fcntl
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from tools import SCRATCH, BuildError, Message, run

DISK = SCRATCH / "disk"
MIB = 1 << 20
BLOCK = 4096
BYTES_PER_INODE = 16384
SPARE_BYTES = 128 * MIB  # for the journal, and for what the agent writes

FS_IOC_FIEMAP = 0xC020660B
FIEMAP = struct.Struct("QQIIII")
FIEMAP_EXTENT = struct.Struct("QQQ16xI12x")
FIEMAP_EXTENT_UNWRITTEN = 0x800
EXTENTS_AT_ONCE = 512

# A program that loads modules, or one that needs them and brings such a program along.
MODULE_USERS = ["/sbin/modprobe", "/usr/sbin/modprobe", "/usr/bin/dockerd", "/usr/sbin/dockerd"]


@contextlib.contextmanager
def inside(tree: str) -> Iterator[None]:
    """Makes `tree` the root, so that none of its links leads out of it."""
    outside = os.open("/", os.O_RDONLY)
    os.chroot(tree)
    os.chdir("/")
    try:
        yield
    finally:
        os.fchdir(outside)
        os.chroot(".")
        os.close(outside)


def furnish(tree: str, cwd: str) -> None:
    """Adds the working directory and, where they can be loaded, the guest kernel's modules."""
    modules = Path("/lib/modules", os.uname().release)
    with inside(tree):
        os.makedirs(cwd, exist_ok=True)
        if modules.exists() or not any(map(os.path.exists, MODULE_USERS)):
            return
        modules.parent.mkdir(parents=True, exist_ok=True)
        place = modules.parent.resolve()
    run("add the kernel's modules", "cp", "-a", modules, f"{tree}{place}")


def measure(*trees: str | Path) -> tuple[int, int]:
    """The bytes and inodes that they take."""
    sizes = run("measure the image", "find", *trees, "-printf", r"%i %b\n").splitlines()
    blocks = dict(line.split() for line in sizes)
    return sum(map(int, blocks.values())) * 512, len(blocks)


def find_extents() -> list[Message]:
    extents: list[Message] = []
    offset = 0
    with DISK.open("rb") as file:
        os.fsync(file.fileno())
        while True:
            request = bytearray(FIEMAP.pack(offset, 1 << 62, 0, 0, EXTENTS_AT_ONCE, 0))
            request += bytes(FIEMAP_EXTENT.size * EXTENTS_AT_ONCE)
            fcntl.ioctl(file, FS_IOC_FIEMAP, request)
            count = FIEMAP.unpack_from(request)[3]
            if count == 0:
                return extents
            found = request[FIEMAP.size :][: FIEMAP_EXTENT.size * count]
            for start, place, length, flags in FIEMAP_EXTENT.iter_unpack(found):
                offset = start + length
                if not flags & FIEMAP_EXTENT_UNWRITTEN:
                    extents.append({"offset": start, "disk_offset": place, "length": length})


def make(tree: str, most_bytes: int) -> None:
    """The disk's layout is that of the base template's."""
    used, files = measure(tree)
    inodes = files + files // 10 + 1024
    size = min(most_bytes, (used + used // 8 + inodes * 256 + SPARE_BYTES) // MIB * MIB)
    if used + SPARE_BYTES // 2 > size:
        raise BuildError(
            f"the image takes {used // MIB} MiB, which a disk of {most_bytes // MIB} MiB cannot "
            "hold: give a larger --disk"
        )
    with DISK.open("wb") as file:
        file.truncate(size)
    run(
        "make the disk",
        *("mke2fs", "-q", "-t", "ext4", "-T", "default", "-L", "root", "-b", str(BLOCK)),
        *("-I", "256", "-N", str(max(inodes, size // BYTES_PER_INODE)), "-m", "0", "-G", "64"),
        *("-J", "size=32", "-d", tree),
        *("-E", f"resize={1 << 28},assume_storage_prezeroed=1,root_owner=0:0", DISK),
    )
