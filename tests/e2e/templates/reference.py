"""What Docker makes of a Dockerfile, to compare with."""

import io
import os
import tarfile
import uuid
from typing import NamedTuple

from support import run

# Debian's client has BuildKit's in it, where later ones need a plugin.
DOCKER = "/usr/bin/docker"
# Folders that each side leaves for its mounts. What is in them is compared.
MOUNT_POINTS = {".", "dev", "etc", "proc", "run", "sys", "lost+found"}


class File(NamedTuple):
    kind: bytes
    owner: tuple[int, int]
    mode: int
    content: bytes | str  # or where a link leads
    names: int  # hard links
    attributes: dict[str, str]


def describe(archive):
    """A tar archive's files by path, with all but their times."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        members = {os.path.normpath(each.name): each for each in opened}
        first_names = [
            os.path.normpath(each.linkname) if each.islnk() else name
            for name, each in members.items()
        ]
        files = {}
        for name, first_name in zip(members, first_names, strict=True):
            each = members[first_name]
            files[name] = File(
                each.type,
                (each.uid, each.gid),
                each.mode & 0o7777,
                opened.extractfile(each).read() if each.isfile() else each.linkname,
                first_names.count(first_name),
                {key: value for key, value in each.pax_headers.items() if ".xattr." in key},
            )
    return {name: file for name, file in files.items() if name not in MOUNT_POINTS}


def differences(ours, theirs):
    """For an assertion whose failure can be read."""

    def brief(file):
        return file and file._replace(content=file.content[:200], mode=oct(file.mode))

    names = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
    return [f"{name}: {brief(ours.get(name))} for {brief(theirs.get(name))}" for name in names]


def docker_build(folder, *flags):
    """Returns the files, and the defaults as a template has them. BuildKit builds them."""
    name = f"berth-test-{uuid.uuid4().hex}"
    build = [DOCKER, "build", "--network=none", *flags, folder]
    environment = os.environ | {"DOCKER_BUILDKIT": "1"}
    try:
        run(*build, "--tag", name, env=environment)
        config = run(DOCKER, "image", "inspect", name).json[0]["Config"]
        files = describe(run(*build, "--output", "-", env=environment).stdout)
    finally:
        run(DOCKER, "rmi", "--force", name, check=False)
    return files, {
        "env": dict(pair.split("=", 1) for pair in config["Env"]),
        "user": config["User"],
        "cwd": config["WorkingDir"] or "/",
    }
