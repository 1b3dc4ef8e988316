"""Builds a template, inside a sandbox that has the base template's Python and e2fsprogs.

    build.py         reads a BuilderOrder as JSON, and prints a BuilderReport
    build.py tidy    then leaves only what the next build can reuse

Both messages are in protos/berth/v1/template.proto.
"""

import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import derive
import disk
import dockerfile
import parents
import step
import tools
from tools import BUILDAH, POLICY, SCRATCH, STORAGE, WORK, BuildError, Message, follow, run, say

UPLOAD = WORK / "upload"


def pull(reference: str, *options: str) -> str:
    """Returns the image's id."""
    last = ""
    try:
        for line in follow(BUILDAH, "pull", POLICY, "--retry=1", *options, "--", reference):
            last = line
    except subprocess.CalledProcessError:
        raise BuildError(f"could not get the image: {last.removeprefix('Error: ')}") from None
    return last


def load_archive() -> str:
    listing = run("read the image's archive", "tar", "-tf", UPLOAD)
    names = {name.removeprefix("./") for name in listing.splitlines()}
    if "manifest.json" in names:
        return pull(f"docker-archive:{UPLOAD}")
    if "index.json" in names:
        return pull(f"oci-archive:{UPLOAD}")
    raise BuildError("the file is neither an OCI archive nor from `docker save`")


def as_bytes(field: Message | str) -> bytes:
    return base64.b64decode(field["base64"]) if isinstance(field, dict) else field.encode()


def get_image(recipe: Message) -> str:
    if source := as_bytes(recipe["dockerfile"]):
        ignored = as_bytes(recipe["dockerignore"])
        return dockerfile.build(recipe, source, ignored, UPLOAD if recipe["upload"] else None)
    if recipe["upload"]:
        return load_archive()
    verify = f"--tls-verify={not recipe['plain_http']}"
    return pull(f"docker://{recipe['image']}", "--policy=always", verify)


def read_defaults(image: str) -> Message:
    described = json.loads(run("read the image", BUILDAH, "inspect", "--type=image", image))[
        "OCIv1"
    ]
    platform = f"{described.get('os')}/{described.get('architecture')}"
    if platform != "linux/amd64":
        raise BuildError(f"the image is for the architecture {platform}, and not linux/amd64")
    config = described.get("config", {})
    pairs = (entry.partition("=") for entry in config.get("Env") or [])
    return {
        "env": {name: value for name, _, value in pairs if name},
        "user": config.get("User", ""),
        "cwd": os.path.join("/", config.get("WorkingDir", "")),
    }


def make_disk(image: str, drives: dict[Path, str], cwd: str, most_bytes: int) -> None:
    layers = parents.list_layers(image) if drives else []
    drive = drives.get(layers[0]) if layers else None
    if drive and (size := derive.choose_size(drive, layers)) <= most_bytes:
        with derive.make(drive, layers, size) as tree:
            disk.furnish(tree, cwd)
        return
    container = run("open the image", BUILDAH, "from", POLICY, "--pull=never", image)
    tree = run("mount the image", BUILDAH, "mount", container)
    disk.furnish(tree, cwd)
    disk.make(tree, most_bytes)


def build(order: Message) -> Message:
    tools.install_libraries()
    SCRATCH.mkdir(parents=True)
    STORAGE.mkdir(exist_ok=True)
    step.prepare(order["placeholders"])
    drives = parents.attach(order["parents"])
    image = get_image(order["recipe"])
    defaults = read_defaults(image)
    say("Making the disk")
    make_disk(image, drives, defaults["cwd"], order["disk_bytes"])
    size = disk.DISK.stat().st_size
    return {"defaults": defaults, "disk_bytes": size, "extents": disk.find_extents()}


def explain(error: Exception) -> str:
    """A full disk is said first, since a long message is cut at its end."""
    text = str(error).replace("\0", "")
    if "no space left on device" in text.lower():
        return f"the build has filled its disk: give a larger --disk\n{text}"
    return text


def tidy() -> None:
    """Fails if what is left is too large to be worth keeping."""
    shutil.rmtree(SCRATCH)
    UPLOAD.unlink(missing_ok=True)
    run("remove containers", BUILDAH, "rm", "--all")
    usage = shutil.disk_usage(WORK)
    if usage.used > usage.total // 2:
        sys.exit("The cache has outgrown half of the builder's disk, and is dropped")
    run("sync the cache", "sync", "--file-system", WORK)
    # Freed blocks then stay out of the cache's snapshot, where the VMM can discard.
    subprocess.run(["fstrim", WORK], capture_output=True, check=False)


def main() -> None:
    if sys.argv[1:] == ["tidy"]:
        tidy()
        return
    try:
        report = build(json.load(sys.stdin))
    except (BuildError, OSError) as error:
        report = {"error": explain(error)}
    json.dump(report, sys.stdout, separators=(",", ":"))


if __name__ == "__main__":
    main()
