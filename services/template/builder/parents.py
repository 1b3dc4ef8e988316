"""Lets FROM name a template, without copying it.

buildah is given an image with one tiny layer that stands for the template's version, and the
template's own disk is mounted over that layer.
"""

import hashlib
import io
import json
import tarfile
from pathlib import Path

from tools import BUILDAH, POLICY, SCRATCH, STORAGE, Message, run

KNOWN = STORAGE / "parents.json"
DRIVES = ["/dev/vdb", "/dev/vdc", "/dev/vdd", "/dev/vde"]


def pack(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def stand_in(template: Message) -> tuple[bytes, str]:
    """The layer, and its digest."""
    layer = pack({"version": template["version"].encode()})
    return layer, "sha256:" + hashlib.sha256(layer).hexdigest()


def register(template: Message) -> None:
    layer, digest = stand_in(template)
    defaults = template["defaults"]
    config = {
        "architecture": "amd64",
        "os": "linux",
        "created": template["created_at"],
        "config": {
            "Env": [f"{name}={value}" for name, value in defaults["env"].items()],
            "User": defaults["user"],
            "WorkingDir": defaults["cwd"],
        },
        "rootfs": {"type": "layers", "diff_ids": [digest]},
        "history": [{"created": template["created_at"], "created_by": template["version"]}],
    }
    tag = f"localhost/{template['name']}:latest"
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    path = SCRATCH / "parent.tar"
    path.write_bytes(pack(files | {"layer.tar": layer}))
    run(f"load template {template['name']}", BUILDAH, "pull", POLICY, f"docker-archive:{path}")


def layer_folder(layer_id: str) -> Path:
    return STORAGE / "overlay" / layer_id / "diff"


def list_layers(image: str) -> list[Path]:
    """From the lowest up. buildah has no command that gives them."""
    images = json.loads((STORAGE / "overlay-images/images.json").read_bytes())
    layer = next(each.get("layer") for each in images if each["id"] == image)
    listed = json.loads((STORAGE / "overlay-layers/layers.json").read_bytes()) if layer else []
    below = {each["id"]: each.get("parent") for each in listed}
    folders: list[Path] = []
    while layer:
        folders.insert(0, layer_folder(layer))
        layer = below[layer]
    return folders


def attach(templates: list[Message]) -> dict[Path, str]:
    """Their disks are the builder's drives, in order. Returns the drive over each layer."""
    drives = {}
    known = json.loads(KNOWN.read_text()) if KNOWN.exists() else {}
    wanted = {template["name"]: template["version"] for template in templates}
    for name in known.keys() - wanted.keys():
        run(f"forget template {name}", BUILDAH, "rmi", "--force", f"localhost/{name}")
    for template, drive in zip(templates, DRIVES, strict=False):
        if known.get(template["name"]) != template["version"]:
            register(template)
        # A first layer's id is its digest.
        layer = layer_folder(stand_in(template)[1].removeprefix("sha256:"))
        drives[layer] = drive
        run(f"mount template {template['name']}", "mount", "-t", "ext4", "-o", "ro", drive, layer)
    KNOWN.write_text(json.dumps(wanted))
    return drives
