"""Tiny images, written by hand so that each test says exactly what their layers hold."""

import hashlib
import io
import json
import struct
import tarfile
from pathlib import Path

BUSYBOX = Path("/bin/busybox")
# Version 2 of security.capability: CAP_NET_BIND_SERVICE, permitted and effective.
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)
OCI = "application/vnd.oci.image"


def entry(name, data=b"", mode=0o644, **details):
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(data), mode
    for field, value in details.items():
        setattr(info, field, value)
    return info, data


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, type=kind, linkname=target)


def tar(*entries):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def busybox():
    """An entry for a static program, with no shell beside it."""
    return entry("busybox", BUSYBOX.read_bytes(), 0o755)


class Image:
    def __init__(self, *layers, architecture="amd64", **config):
        self.layers = layers
        self.platform = {"architecture": architecture, "os": "linux"}
        rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
        self.config = json.dumps(self.platform | {"config": config, "rootfs": rootfs}).encode()
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": describe("config.v1+json", self.config),
            "layers": [describe("layer.v1.tar", layer) for layer in layers],
        }
        self.manifest = json.dumps(manifest).encode()

    def as_oci_archive(self):
        blobs = [self.manifest, self.config, *self.layers]
        return tar(
            entry("oci-layout", b'{"imageLayoutVersion": "1.0.0"}'),
            entry("index.json", index(self)),
            *(entry("blobs/" + digest(blob).replace(":", "/"), blob) for blob in blobs),
        )

    def as_docker_archive(self):
        layers = {f"{number}.tar": layer for number, layer in enumerate(self.layers)}
        manifest = [{"Config": "config.json", "RepoTags": ["tiny:1"], "Layers": list(layers)}]
        files = layers | {
            "config.json": self.config,
            "manifest.json": json.dumps(manifest).encode(),
        }
        return tar(*(entry(name, data) for name, data in files.items()))


def describe(kind, data):
    return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}


def index(*images):
    manifests = [
        describe("manifest.v1+json", image.manifest) | {"platform": image.platform}
        for image in images
    ]
    document = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": manifests}
    return json.dumps(document).encode()
