"""The builder's program with no VM around it, which is many times faster than under emulation.

It has the base template's files, the real buildah and a disk of its own, in namespaces with no
network.
"""

import base64
import json

from support import artifact, run
from templates.images import entry, tar
from templates.reference import describe

ENTER = """
cd "$1"
mkdir -p base memory disk root
mount -o ro,loop "$2" base
mount -o loop disk.ext4 disk
mount -t tmpfs tmpfs memory
mkdir -p memory/upper memory/work disk/build disk/tmp
mount -t overlay -o lowerdir=base,upperdir=memory/upper,workdir=memory/work overlay root
mv upload disk/build/
cd root
mkdir var/lib/build opt/builder
mount --bind ../disk/build var/lib/build
mount --bind ../disk/tmp var/tmp
mount --bind -o ro "$3" opt/builder
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 -o ro cgroup2 sys/fs/cgroup
mount -t tmpfs tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
pivot_root . mnt
umount -l mnt
exec env -i PATH=/usr/sbin:/usr/bin HOME=/root python3 /opt/builder/build.py
"""
READ = """
cd "$1"
mount -o loop disk.ext4 disk
mount -o ro,loop disk/build/scratch/disk root
tar -cC root --numeric-owner --xattrs --xattrs-include='*' .
"""


def unpack_kit(folder):
    run("tar", "-xf", artifact("builder") / "builder.tar", "-C", folder)
    # buildah would raise these, which root may do in a guest, but not on every host.
    with (folder / "etc/containers.conf").open("a") as settings:
        settings.write('default_ulimits = ["nofile=1024", "nproc=1024"]\n')
    return folder


class Builder:
    """Good for one build."""

    def __init__(self, folder, kit, size="2G"):
        self.folder, self.kit = folder, kit
        run("mke2fs", "-qt", "ext4", "-O", "^has_journal", folder / "disk.ext4", size)

    def _shell(self, script, *arguments, **options):
        isolate = ["unshare", "--mount", "--net", "--cgroup", "--pid", "--fork", "--kill-child"]
        return run(*isolate, "sh", "-ec", script, "sh", self.folder, *arguments, **options)

    def build(self, dockerfile="", upload=None, disk_bytes=1 << 30, **recipe):
        """Returns the report, and keeps the log. `upload` is an archive's bytes."""
        source = dockerfile.encode() if isinstance(dockerfile, str) else dockerfile
        usual = {"args": {}, "target": "", "plain_http": False, "upload": True, "dockerignore": ""}
        recipe = usual | recipe
        recipe["dockerfile"] = {"base64": base64.b64encode(source).decode()} if source else ""
        order = {"recipe": recipe, "parents": [], "placeholders": [], "disk_bytes": disk_bytes}
        (self.folder / "upload").write_bytes(upload or tar(entry("empty")))
        base = artifact("base") / "base.ext4"
        done = self._shell(ENTER, base, self.kit, input=json.dumps(order))
        self.log = done.err
        return done.json

    def files(self):
        """Of the disk that the build made."""
        return describe(self._shell(READ).stdout)

    def names(self):
        """Of what is in the builder's /var/lib/build."""
        return self._shell('cd "$1"; mount -o loop disk.ext4 disk; ls disk/build').out.split()
