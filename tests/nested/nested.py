"""An emulated guest that is itself a node with KVM. tests/nested/run starts this."""

import argparse
import contextlib
import hashlib
import re
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import old_kernel
import openapi
from in_guest import REQUESTS

from support import BIN, ROOT, run
from support.stack import SCRATCH
from vm.node import GIB, MIB, Machine, Node, new_id

SHAPE = {"cpus": 1, "memory_bytes": 4 * GIB}
HOURS = 3600
PACKAGES = "_pytest google grpc grpc_reflection iniconfig packaging pluggy pygments pytest"
MODULES = "pluggy-*.dist-info py.py pytest_timeout.py typing_extensions.py"
# All that the suite runs in a guest.
TOOLS = """sh bash cat cut date dd df fstrim grep head hostname ls md5sum mke2fs mkfifo nproc rm
sha256sum sleep sync tail tee touch true"""
SETTINGS = {
    "BERTH_TEST_VMMS": "firecracker",
    "BERTH_FIRECRACKER": "/berth/firecracker",
    "BERTH_JAILER": "/berth/jailer",
    "BERTH_LOG_LEVEL": "debug",
    "BERTH_SELF_TEST_TIMEOUT": "10m",
    "PYTHONPATH": "/berth/python:/berth/bench:/berth/tests/nested",
    "WHOLE_SHARE_DIR": "/berth/whole",
}
TOPICS = ("contract", "confinement", "crashes", "drives", "rates", "self_test")
SUITE = [*(f"tests/e2e/vm/test_{topic}.py" for topic in TOPICS), "tests/nested"]
PYTEST = (
    "python3 -m pytest -p pytest_timeout -p in_guest --timeout=0 -v -rP --tb=short --durations=5"
)
SOURCES = """pyproject.toml bench scripts tests/nested tests/e2e/conftest.py tests/e2e/egress
tests/e2e/support tests/e2e/vm"""
PREPARE = """set -e
modprobe --all kvm-amd tun veth loop btrfs nf_tables; test -c /dev/kvm
useradd --system postgres; useradd --system redis
"""


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    run("cp", "--recursive", "--dereference", "--sparse=always", "--preserve", source, target)


def install(program, target, tree):
    """Copies a program, and those of its libraries that the tree lacks."""
    copy(program, target)
    for library in re.findall(r"(/\S+) \(0x", run("ldd", program, check=False).out):
        place = tree / library.lstrip("/")
        if not place.is_symlink() and not place.exists():
            copy(library, place)


def make_small_image(share):
    """For the contract suite, which checks and imports it much sooner than the real base."""
    image, size = share / "base.ext4", 96 * MIB
    with tempfile.TemporaryDirectory(dir=SCRATCH) as name:
        tree = Path(name)
        for folder in ("etc", "root", "tmp", "usr/bin"):
            (tree / folder).mkdir(parents=True)
        (tree / "bin").symlink_to("usr/bin")
        (tree / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (tree / "etc/group").write_text("root:x:0:\n")
        for tool in TOOLS.split():
            install(shutil.which(tool), tree / "usr/bin" / tool, tree)
        # A small file system's share of inodes would stay with it as it grows.
        run("mke2fs", "-q", "-t", "ext4", "-T", "default", "-m", "0", "-d", tree, image, "96M")
    digest = hashlib.sha256(image.read_bytes()).hexdigest()
    (share / "base.digest").write_text(f"{digest} {size}\n")


def install_servers(tree):
    for name in ("mkfs.btrfs", "redis-server", "redis-cli"):
        install(shutil.which(name), tree / "usr/bin" / name, tree)
    postgres = max(Path("/usr/lib/postgresql").iterdir())
    for name in ("bin/initdb", "bin/postgres", "lib/dict_snowball.so", "lib/plpgsql.so"):
        install(postgres / name, tree / postgres.relative_to("/") / name, tree)
    install(postgres / "bin/psql", tree / "usr/bin/psql", tree)
    copy("/usr/share/postgresql", tree / "usr/share/postgresql")


def fill(tree, firecracker, jailer):
    top = tree / "berth"
    for program in BIN.iterdir():
        install(program, top / "build/stage/bin" / program.name, tree)
    install_servers(tree)
    copy(BIN.parent / "share/berth", top / "whole")
    share = top / "build/stage/share/berth"
    for name in ("vmlinux", "initramfs.cpio"):
        copy(BIN.parent / "share/berth" / name, share / name)
    make_small_image(share)

    copy(firecracker, top / "firecracker")
    copy(jailer, top / "jailer")
    for name in SOURCES.split():
        copy(ROOT / name, top / name)
    for pattern in (*PACKAGES.split(), *MODULES.split()):
        (path,) = Path(sysconfig.get_path("purelib")).glob(pattern)
        copy(path, top / "python" / path.name)


@contextlib.contextmanager
def mounted(disk):
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        run("mount", "-o", "loop", disk, folder)
        try:
            yield Path(folder)
        finally:
            run("umount", folder)


@contextlib.contextmanager
def nested_host(options):
    with contextlib.ExitStack() as undo:
        node = Node("qemu-tcg")
        undo.callback(node.destroy)
        if options.cgroups == 1:
            share = old_kernel.make_share_folder(node.top / "share")
            for name in ("base.ext4", "base.digest"):
                copy(BIN.parent / "share/berth" / name, share / name)
            node.env["BERTH_SHARE_DIR"] = str(share)
        node.up()
        image = node.volumes.ImportImage(snapshot_id=new_id(), file="base.ext4")
        host = Machine(node, image, disk_bytes=16 * GIB, shape=SHAPE)
        undo.callback(host.delete)
        run("resize2fs", "-f", host.disk.path)
        with mounted(host.disk.path) as tree:
            fill(tree, options.firecracker, options.jailer)
            if options.cgroups == 1:
                copy(old_kernel.modules(), tree / "usr/lib/modules" / old_kernel.modules().name)
        host.boot().sh(PREPARE)
        if options.cgroups == 1:
            host.sh(old_kernel.USE_CGROUPS_VERSION_1)
        yield host


def stream(host, script):
    """Runs a script in the guest, passes on its output, and returns its status."""
    for event in host.node.commands.Start(
        sandbox_id=host.id, shell=script.encode(), cwd=b"/berth", env=SETTINGS, timeout=12 * HOURS
    ):
        sys.stdout.buffer.write(event.stdout + event.stderr)
        sys.stdout.flush()
        if event.HasField("exit"):
            return event.exit.code or event.exit.signal
    return 1


def parse(arguments):
    parser = argparse.ArgumentParser(
        prog="tests/nested/run",
        epilog=f"Other arguments are pytest's. The default is: {shlex.join(SUITE)}",
        allow_abbrev=False,
    )
    for name in ("firecracker", "jailer"):
        parser.add_argument(name, type=existing, help="the path of a static build")
    parser.add_argument("--cgroups", type=int, choices=(1, 2), default=2, help="their version")
    parser.add_argument("--openapi", type=existing, help="Firecracker's firecracker.yaml")
    return parser.parse_known_args(arguments)


def existing(path):
    if not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {path}")
    return path


def test(host, options, chosen):
    if not any(word.startswith("tests/") for word in chosen):
        chosen = [*SUITE, *chosen]
    status = stream(host, f"{PYTEST} {shlex.join(chosen)}")
    if not options.openapi:
        return status
    requests = host.sh(f"cat {REQUESTS}; echo end").splitlines()[:-1]
    return status if openapi.check(options.openapi, requests) else 1


def main():
    options, chosen = parse(sys.argv[1:])
    with nested_host(options) as host:
        return test(host, options, chosen)


if __name__ == "__main__":
    sys.exit(main())
