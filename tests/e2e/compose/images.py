"""Base images for deploy/Dockerfile that need no registry, made from what the host has built."""

import io
import subprocess
import tarfile

from support import BIN, artifact, run

LABEL = "berth.test"
SHARE = BIN.parent / "share/berth"


def exists(tag):
    return run("docker", "image", "inspect", tag, check=False).code == 0


def build(tag, dockerfile, files, *options):
    """`files` is the context: a dict from each path in it to one on the host."""
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w", dereference=True) as tar:
        entry = tarfile.TarInfo("Dockerfile")
        entry.size = len(dockerfile)
        tar.addfile(entry, io.BytesIO(dockerfile))
        for inside, outside in files.items():
            tar.add(outside, inside)
    run("docker", "build", "--tag", tag, *options, "-", input=context.getbuffer(), timeout=1500)
    return tag


def derive(parent, tag, files):
    """Adds `files`, a dict from each path in the image to one on the host."""
    context = {f"root{inside}": outside for inside, outside in files.items()}
    return build(tag, f"FROM {parent}\nCOPY root/ /\n".encode(), context)


def import_files(tag, files):
    """An image of `files` alone. Docker writes them once, where a build would three times."""
    argv = ["docker", "import", "--change", f"LABEL {LABEL}=1", "-", tag]
    with (
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as docker,
        tarfile.open(fileobj=docker.stdin, mode="w|", bufsize=1 << 20, dereference=True) as tar,
    ):
        for inside, outside in files.items():
            tar.add(outside, inside)
    assert docker.returncode == 0


def debian_image():
    debian = artifact("debian")
    base = f"berth-test-debian:{debian.name}"
    if not exists(base):
        run("docker", "import", "--change", f"LABEL {LABEL}=1", debian / "rootfs.tar", base)
    return base


def build_arguments():
    base = debian_image()
    # These are large and seldom change, so they have an image of their own.
    guest = f"berth-test-guest:{(SHARE / 'base.digest').read_text()[:16]}"
    if not exists(guest):
        names = ("base.ext4", "base.digest", "vmlinux")
        files = {f"/opt/berth/share/berth/{name}": SHARE / name for name in names}
        import_files(guest, files | {"/bin/sh": "/bin/busybox"})

    built = {
        "/opt/berth/bin": BIN,
    } | {
        f"/opt/berth/share/berth/{name}": SHARE / name
        for name in ("initramfs.cpio", "builder.tar", "builder.digest")
    }
    minio = {"/opt/minio/bin/minio": artifact("tools") / "bin/minio"}
    return {
        "BASE_IMAGE": base,
        "BUILD_IMAGE": derive(guest, "berth-test-build", built),
        "MICROMAMBA_IMAGE": derive(base, "berth-test-minio", minio),
    }


def prune():
    """Removes what earlier runs built. Tagged images stay, as the next run's cache."""
    run("docker", "image", "prune", "--force", "--filter", f"label={LABEL}")
