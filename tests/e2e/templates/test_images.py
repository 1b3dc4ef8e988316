"""Templates from an image's archive."""

import gzip
import tarfile

import pytest

from templates.builds import build_image
from templates.images import CAPABILITY, Image, busybox, entry, link, tar


def test_layers_and_settings_hold_in_an_image_with_no_shell(stack, sandboxes, tmp_path):
    attributes = {"SCHILY.xattr.security.capability": CAPABILITY.decode()}
    lower = tar(
        busybox(),
        entry("capable/busybox", busybox()[1], 0o755, pax_headers=attributes),
        entry("gone", b"1"),
        link("door", "/opt/builder"),
        entry("opt/builder/placed"),
        entry("door/build.py", b"inside"),
        link("sbin/modprobe", "/busybox"),
        entry("opaque/old", b"1"),
        entry("owned", b"data", 0o4750, uid=12, gid=34),
        entry("twin", mode=0o4750, uid=12, gid=34, type=tarfile.LNKTYPE, linkname="owned"),
    )
    upper = tar(entry(".wh.gone"), entry("opaque/.wh..wh..opq"), entry("opaque/new", b"2"))
    image = Image(lower, upper, Env=["A=1", "B=1", "C=1"], User="12:34", WorkingDir="/fresh")
    version = build_image(stack, "layers", image.as_oci_archive(), tmp_path).out
    sandbox = sandboxes.create("--template", "layers", "--env", "B=2", "--env", "C=2")

    def applet(*argv, **options):
        return sandbox.exec("/busybox", *argv, **options).out

    assert sandbox.show()["template_version"] == version
    assert "gone" not in applet("ls", "/").split()
    assert applet("ls", "/opaque") == "new"
    assert applet("stat", "-c", "%u:%g %a %h", "/twin") == "12:34 4750 2"
    assert applet("id") == "uid=12 gid=34 groups=34"
    assert applet("pwd") == "/fresh"
    assert {"A=1", "B=2", "C=3"} <= set(applet("env", flags=["--env", "C=3"]).split())
    status = sandbox.exec("/capable/busybox", "grep", "CapEff", "/proc/self/status").out
    assert status.endswith("0000000000000400")
    assert applet("cat", "/opt/builder/build.py") == "inside"
    sandbox.exec("/sbin/modprobe", "overlay", flags=["--user", "0"])
    assert "overlay" in applet("cat", "/proc/filesystems")
    assert build_image(stack, "layers", image.as_oci_archive(), tmp_path).out == version


@pytest.mark.long
def test_an_image_for_another_architecture_says_so(stack, tmp_path):
    archive = Image(tar(busybox()), architecture="arm64").as_docker_archive()
    failed = build_image(stack, "foreign", archive, tmp_path, check=False)
    assert failed.code == 1
    assert "architecture linux/arm64" in failed.err
    stack.http.get("/v1/templates/foreign", expect=404)


@pytest.mark.long
def test_an_image_that_expands_past_its_disk_is_refused(stack, tmp_path):
    archive = gzip.compress(Image(tar(entry("large", b"\1" * (8 << 20)))).as_docker_archive())
    failed = build_image(stack, "large", archive, tmp_path, "--disk", "64M", check=False)
    assert "a disk of 64 MiB cannot hold: give a larger --disk" in failed.err
