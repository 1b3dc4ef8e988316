"""Makes a root disk from a parent template's, by copying its blocks and applying the layers on top.

That costs what the Dockerfile changed, where making a disk afresh costs every file of the parent's.
"""

import contextlib
import mmap
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from disk import BLOCK, DISK, MIB, SPARE_BYTES, measure
from tools import SCRATCH, run

PIECE_BYTES = 16 * MIB
LEAST_GAP_BYTES = MIB  # smaller ones are copied too, which keeps the report's extents few
OVERLAY_ATTRIBUTES = "trusted.overlay."


def used_ranges(listing: str, size: int) -> Iterator[tuple[int, int]]:
    """From what dumpe2fs printed, the start and end of each run of bytes to copy."""
    start = 0
    for group in re.findall(r"^  Free blocks: (.*)$", listing, re.MULTILINE):
        for first, last in re.findall(r"(\d+)-(\d+)", group):
            gap_start, gap_end = int(first) * BLOCK, (int(last) + 1) * BLOCK
            if gap_end - gap_start >= LEAST_GAP_BYTES:
                yield start, gap_start
                start = gap_end
    yield start, size


def copy_blocks(drive: str, size: int) -> None:
    """With direct I/O, so that the VMM moves the bytes and the guest never touches them."""
    listing = run("read the parent's disk", "dumpe2fs", drive)
    source = os.open(drive, os.O_RDONLY | os.O_DIRECT)
    target = os.open(DISK, os.O_WRONLY | os.O_DIRECT)
    buffer = memoryview(mmap.mmap(-1, PIECE_BYTES))
    for start, end in used_ranges(listing, size):
        while start < end:
            count = os.preadv(source, [buffer[: end - start]], start)
            if count == 0:
                raise OSError(f"{drive} is smaller than its file system")
            start += os.pwrite(target, buffer[:count], start)
    os.close(source)
    os.close(target)


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def overlay_attributes(path: str) -> list[str]:
    return [name for name in os.listxattr(path) if name.startswith(OVERLAY_ATTRIBUTES)]


def is_whiteout(entry: os.DirEntry[str]) -> bool:
    if entry.is_symlink() or entry.is_file() or entry.is_dir():
        return False
    details = entry.stat()
    return stat.S_ISCHR(details.st_mode) and details.st_rdev == 0


def apply_layer(layer: str, tree: str) -> None:
    """Takes a layer as overlayfs keeps it. What it covers goes first, so no link is followed."""
    whiteouts, marked, folders = [], [], [""]
    for folder in folders:
        with os.scandir(layer + folder) as entries:
            for entry in entries:
                name = f"{folder}/{entry.name}"
                merges = entry.is_dir(follow_symlinks=False)
                if merges:
                    folders.append(name)
                    if attributes := overlay_attributes(entry.path):
                        marked.append(tree + name)
                        merges = OVERLAY_ATTRIBUTES + "opaque" not in attributes
                elif is_whiteout(entry):
                    whiteouts.append(tree + name)
                if not merges or os.path.islink(tree + name) or not os.path.isdir(tree + name):
                    remove(tree + name)
    root = os.stat(tree)
    run("copy a layer", "cp", "--archive", "--no-target-directory", layer, tree)
    os.chown(tree, root.st_uid, root.st_gid)
    os.chmod(tree, root.st_mode)
    for path in whiteouts:
        os.unlink(path)
    for path in marked:
        for attribute in overlay_attributes(path):
            os.removexattr(path, attribute)


def parent_size(drive: str) -> int:
    with open(drive, "rb") as device:
        return device.seek(0, os.SEEK_END)


def choose_size(drive: str, layers: list[Path]) -> int:
    """The first layer is the drive, mounted. What later ones replace is counted twice."""
    size, room = parent_size(drive), os.statvfs(layers[0])
    used, files = measure(*layers[1:]) if layers[1:] else (0, 0)
    more_bytes = used + used // 8 + SPARE_BYTES // 2 - room.f_bavail * room.f_frsize
    more_inodes = files + 1024 - room.f_ffree
    growth = max(more_bytes, more_inodes * (size // room.f_files))
    return size if growth <= 0 else (size + growth + SPARE_BYTES) // MIB * MIB


@contextlib.contextmanager
def make(drive: str, layers: list[Path], size: int) -> Iterator[str]:
    """Yields the new disk's tree, for as long as it is mounted."""
    with DISK.open("wb") as file:
        file.truncate(size)
    copy_blocks(drive, parent_size(drive))
    if size > parent_size(drive):
        run("grow the disk", "resize2fs", "-f", DISK)
    tree = SCRATCH / "tree"
    tree.mkdir()
    run("mount the disk", "mount", "-t", "ext4", "-o", "loop,noinit_itable", DISK, tree)
    try:
        for layer in layers[1:]:
            apply_layer(str(layer), str(tree))
        yield str(tree)
    finally:
        run("unmount the disk", "umount", tree)
