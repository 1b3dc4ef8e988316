"""Volumes, as the tests hold them."""

import secrets

MIB = 1 << 20


class Volume:
    def __init__(self, stack, name):
        self.stack, self.name = stack, name
        self.path = f"/v1/volumes/{name}"

    def __str__(self):
        return self.name

    def at(self, where="/data"):
        """The flag that mounts it."""
        return f"--volume={self.name}:{where}"

    def show(self):
        return self.stack.http.get(self.path).json

    def read(self, path, **options):
        return self.stack.http.get(f"{self.path}/files", params={"path": path}, **options).body

    def write(self, path, data, **options):
        return self.stack.http.put(
            f"{self.path}/files", data=data, params={"path": path}, **options
        )

    def names(self, path="/"):
        listed = self.stack.http.get(f"{self.path}/files:list", params={"path": path}).json
        return [entry["name"] for entry in listed["files"]]


class Volumes:
    """Makes volumes, and deletes them all at the end of its `with` block."""

    def __init__(self, stack):
        self.stack = stack
        self.held = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while self.held:
            self.stack.http.delete(self.held.pop().path, expect=(200, 404))

    def create(self, *flags):
        """Takes the flags of `berth volume create`."""
        name = f"v-{secrets.token_hex(4)}"
        assert self.stack.berth("volume", "create", name, *flags).out == name
        self.held.append(Volume(self.stack, name))
        return self.held[-1]


def assert_sound(sandbox):
    """Checks the file system of a sandbox's first volume, which it unmounts at /data."""
    assert sandbox.sh("dmesg | grep -c 'EXT4-fs error' || true") == "0"
    # e2fsck would count a missing lost+found as damage.
    sandbox.sh("mkdir -p /data/lost+found && umount /data && e2fsck -fn /dev/vdb")


def capacity(sandbox, where="/data"):
    return int(sandbox.sh(f"df -B1 --output=size {where} | tail -1"))
