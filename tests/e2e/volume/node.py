"""A berth-volume of a test's own. The test plays the parts of the api and the vm service."""

import contextlib
import hashlib
import os
import random
import secrets
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import grpc
import pytest

from support import BIN, run, wait_until
from support.fault import Fault
from support.grpc_client import Grpc
from support.stack import SCRATCH

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
DATA_KEY = bytes(range(32))


def new_id():
    return secrets.token_hex(8)


def noise(size, seed=None):
    return random.Random(seed).randbytes(size)


def write(path, offset, data):
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o644), "r+b") as file:
        file.seek(offset)
        file.write(data)


def read(path, offset, size):
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)


def punch(path, offset, size):
    run("fallocate", "--punch-hole", "--offset", offset, "--length", size, path)


def fingerprint(path):
    """A file's size, mode and contents, the same whether its zeros are holes or not."""
    info = os.stat(path)
    digest = hashlib.sha256()
    offset = 0
    with open(path, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            offset = file.seek(offset, os.SEEK_DATA) // (64 * KIB) * (64 * KIB)
            block = os.pread(file.fileno(), 64 * KIB, offset)
            if block.count(0) != len(block):
                digest.update(b"%d:%b" % (offset, block))
            offset += 64 * KIB
    return info.st_size, oct(info.st_mode), digest.hexdigest()


def contents(folder):
    return {path.name: fingerprint(path) for path in Path(folder).iterdir()}


@contextlib.contextmanager
def refused(code, text=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code().name == code, caught.value.details()
    assert text in caught.value.details()


@dataclass
class Snapshot:
    """What the api would keep of one, and what its files held when it was sealed."""

    id: str
    foundation: "Snapshot | None"
    contents: dict
    digest: str = ""
    stored_bytes: int = 0
    whole_bytes: int = 0

    @property
    def prefix(self):
        return f"project/{self.id}"

    @property
    def ref(self):
        names = {"snapshot_id": self.id, "prefix": self.prefix}
        return names | {"digest": self.digest, "data_key": DATA_KEY}

    @property
    def chain(self):
        return [*(self.foundation.chain if self.foundation else []), self.ref]


class Node:
    """start() runs it. The end of a `with` block stops it, cleans up and removes its home."""

    def __init__(self, **settings):
        self.home = Path(tempfile.mkdtemp(prefix="berth-volume-", dir=SCRATCH))
        self.pool = self.home / "node/pool"
        self.image = self.home / "node/pool.img"
        self.target = f"unix://{self.home}/run/volume/grpc.sock"
        for name in ("share", "faults"):
            (self.home / name).mkdir()
        self.settings = {
            "PATH": os.environ["PATH"],
            "BERTH_HOME": self.home,
            "BERTH_VOLUME_GRPC": self.target,
            "BERTH_SHARE_DIR": self.home / "share",
            "BERTH_FAULT_DIR": self.home / "faults",
            "BERTH_POOL_SIZE": "4G",
        } | settings
        self.process = self.client = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.log())
        if self.client:
            self.client.close()
        self.kill()
        self.clean()
        shutil.rmtree(self.home)

    def spawn(self, *wrapper):
        with open(self.home / "log", "ab") as log:
            argv = [*wrapper, BIN / "berth-volume"]
            self.process = subprocess.Popen(argv, env=self.settings, stderr=log)

    def start(self, *wrapper):
        def serving():
            assert self.process.poll() is None, self.log()
            return self.command("--check", check=False).code == 0

        self.spawn(*wrapper)
        wait_until(serving, "berth-volume to serve")
        self.reconnect()
        return self

    def reconnect(self):
        """Cancels the calls in progress."""
        if self.client:
            self.client.close()
        self.client = Grpc(self.target)
        self.rpc = self.client.VolumeService

    def command(self, *args, **options):
        return run(BIN / "berth-volume", *args, env=self.settings, **options)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def clean(self):
        self.command("--clean")

    def wipe(self):
        """Leaves it running on an empty pool."""
        self.kill()
        self.clean()
        self.image.unlink()
        self.start()

    def log(self):
        path = self.home / "log"
        return path.read_text() if path.exists() else ""

    def fault(self, name, action="fail"):
        return Fault(self.home / "faults", name, action)

    def loop_devices(self):
        return run("losetup", "--associated", self.image).out.splitlines()

    def drafts(self):
        return list(self.pool.glob("snapshots/draft-*"))

    def folder(self, snapshot):
        return self.pool / "snapshots" / snapshot.id

    def import_image(self, size=64 * MIB, parts=None):
        """`parts` has the image's data by offset."""
        name = new_id()
        path = self.home / "share" / name
        for offset, data in (parts or {0: noise(3 * MIB), 20 * MIB: b"text " * MIB}).items():
            write(path, offset, data)
        os.truncate(path, size)
        reply = self.rpc.ImportImage(snapshot_id=name, file=name)
        path.unlink()
        return Snapshot(name, None, contents(reply.path))

    def create_disk(self, source, size=0):
        return self.rpc.CreateDisk(disk_id=new_id(), snapshot_id=source.id, size_bytes=size)

    def capture(self, disk, foundation, memory_from=None, edit=None):
        """Makes a sealed snapshot. `edit` is given its folder first, as the vm service would be."""
        made = self.rpc.CreateSnapshot(
            snapshot_id=new_id(),
            disk_id=disk.disk_id,
            memory_from_snapshot_id=memory_from.id if memory_from else "",
        )
        if edit:
            edit(Path(made.path))
        expected = contents(made.path)
        self.rpc.SealSnapshot(snapshot_id=made.snapshot_id)
        return Snapshot(made.snapshot_id, foundation, expected)

    def base(self, memory=32 * MIB, disk=0):
        """A stored base on a stored image."""

        def boot(folder):
            write(folder / "memory", 0, noise(5 * MIB))
            os.truncate(folder / "memory", memory)
            write(folder / "state", 0, noise(13_001))
            write(folder / "machine", 0, b"small enough to lie in the tree")

        image = self.store(self.import_image())
        booted = self.create_disk(image, disk)
        write(booted.path, MIB, noise(100 * KIB))
        return self.store(self.capture(booted, image, edit=boot))

    def child(self, base, size=5 * MIB):
        """An unstored snapshot that differs from `base` by `size` random bytes."""
        disk = self.create_disk(base)
        write(disk.path, 8 * MIB, noise(size))
        return self.capture(disk, base, base)

    def store(self, snapshot, previous=None, **options):
        reply = self.rpc.StoreSnapshot(
            snapshot=snapshot.ref,
            foundation=snapshot.foundation and snapshot.foundation.ref,
            previous=previous and previous.ref,
            **options,
        )
        snapshot.digest, snapshot.stored_bytes = reply.digest, reply.stored_bytes
        snapshot.whole_bytes = reply.whole_bytes
        return snapshot

    def fetch(self, snapshot, **options):
        return self.rpc.FetchSnapshot(chain=snapshot.chain, **options)

    def evict(self, *snapshots):
        for snapshot in snapshots:
            self.rpc.EvictSnapshot(snapshot_id=snapshot.id)

    def collect(self, dead, living):
        names = [{"snapshot_id": each.id, "prefix": each.prefix} for each in dead]
        return self.rpc.CollectSnapshots(dead=names, living=[each.ref for each in living])

    def assert_restores(self, snapshot):
        """From the store, whatever the node has of it."""
        self.evict(snapshot)
        fetched = self.fetch(snapshot)
        assert fetched.sealed
        assert contents(fetched.path) == snapshot.contents
