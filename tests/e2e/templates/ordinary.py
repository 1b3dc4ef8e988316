"""Dockerfiles as people write them, and the context that they share."""

import gzip
import io
import tarfile

from templates.images import busybox, entry, link, tar

SHELL = """\
FROM scratch AS shell
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
"""
USERS = """\
RUN mkdir -p /etc && echo root:x:0:0::/root:/bin/sh > /etc/passwd \\
 && echo app:x:12:34::/home/app:/bin/sh >> /etc/passwd \\
 && printf 'root:x:0:\\nstaff:x:34:\\nextra:x:56:app\\n' > /etc/group
"""


def folder(name, mode=0o755):
    return entry(name, mode=mode, type=tarfile.DIRTYPE)


PACKED = tar(folder("inner", 0o750), entry("inner/file", b"packed", 0o640, uid=7, gid=8))
CONTEXT = tar(
    busybox(),
    entry(".dockerignore", b"# logs\n**/*.log\n!src/kept.log\nsrc/cache\n"),
    entry("package.json", b"{}"),
    entry("package-lock.json", b"{ }"),
    entry("with space.txt", b"spaced"),
    entry("packed.tar", PACKED),
    entry("packed.tar.gz", gzip.compress(PACKED, mtime=0)),
    folder("src"),
    folder("src/cache"),
    folder("src/empty", 0o700),
    entry("src/cache/junk"),
    entry("src/run", b"#!/bin/sh\n", 0o755, uid=1000, gid=1000),
    entry("src/private", b"private", 0o600),
    entry("src/.hidden", b"hidden"),
    entry("src/caf\u00e9", b"accent"),
    entry("src/left.log"),
    entry("src/kept.log"),
    link("src/link", "run"),
    link("src/far", "../../etc/passwd"),
)


def write_context(place, dockerfile):
    with tarfile.open(fileobj=io.BytesIO(CONTEXT)) as archive:
        archive.extractall(place)
    (place / "Dockerfile").write_bytes(dockerfile.encode())
    return place


def as_from_windows(dockerfile):
    return "\ufeff" + dockerfile.replace("\n", "\r\n")
