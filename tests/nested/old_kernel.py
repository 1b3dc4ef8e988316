"""Debian 12's own kernel in place of the guest kernel, for a host with cgroups version 1."""

import shutil
from pathlib import Path

from support import BIN, artifact, run

BOOT_MODULES = ("virtio_mmio", "virtio_blk", "virtio_net")
# A controller serves one version at a time, so the agent's hierarchy first gives its own up.
USE_CGROUPS_VERSION_1 = """set -e; cd /sys/fs/cgroup
for file in */cgroup.subtree_control cgroup.subtree_control; do echo -pids >$file; done
mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup
for name in memory cpu pids; do mkdir $name; mount -t cgroup -o $name none $name; done
"""


def modules():
    (folder,) = (artifact("old-kernel") / "lib/modules").iterdir()
    return folder


def make_share_folder(share):
    """One that boots it, with the same agent."""
    usual, kernel, tree = BIN.parent / "share/berth", artifact("old-kernel"), share / "initramfs"
    (tree / "modules").mkdir(parents=True)
    shutil.copy2(kernel / "vmlinuz", share / "vmlinux")  # QEMU takes either form
    run("cpio", "--extract", "--file", usual / "initramfs.cpio", "init", cwd=tree)

    where = ["--config", "/dev/null", "--dirname", kernel, "--set-version", modules().name]
    words = run("modprobe", *where, "--show-depends", "--all", *BOOT_MODULES).out.split()
    for number, path in enumerate(dict.fromkeys(word for word in words if word.endswith(".ko"))):
        shutil.copy(path, tree / f"modules/{number:02}-{Path(path).name}")
    names = "\n".join(sorted(str(path.relative_to(tree)) for path in tree.rglob("*")))
    archive = run("cpio", "--create", "--format=newc", input=names, cwd=tree).stdout
    (share / "initramfs.cpio").write_bytes(archive)
    return share
