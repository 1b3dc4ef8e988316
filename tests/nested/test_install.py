"""scripts/install-firecracker, which does nothing without KVM and so is tested here."""

import hashlib
import os
import re
import shutil
import tarfile

import pytest

from support import ROOT, run

PROGRAMS = ("firecracker", "jailer")


@pytest.fixture
def archive(tmp_path):
    """Laid out as a release is."""
    path = tmp_path / "release.tgz"
    with tarfile.open(path, "w:gz") as files:
        for name in PROGRAMS:
            (tmp_path / name).write_text(name)
            files.add(tmp_path / name, f"release-v1.16.1-x86_64/{name}-v1.16.1-x86_64")
    return path


def install(scripts, archive, **settings):
    """Returns the result, and the text of each program that it installed."""
    top = archive.parent
    folder = top / "share"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    env = {
        "PATH": os.environ["PATH"],
        "BERTH_HOME": str(top),
        "BERTH_CACHE_DIR": str(top / "cache"),
        "BERTH_FIRECRACKER_URL": archive.as_uri(),
    }
    result = run(scripts / "install-firecracker", folder, env=env | settings, check=False)
    return result, {
        one.name: one.read_text() for one in folder.iterdir() if os.access(one, os.X_OK)
    }


def test_only_the_pinned_archive_is_installed(archive, tmp_path):
    scripts = shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for path, words in ((archive, "does not have the SHA-256"), (tmp_path / "absent", "could not")):
        result, installed = install(scripts, path)
        assert (result.code, installed) == (1, {})
        assert words in result.err

    script = scripts / "install-firecracker"
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    script.write_text(re.sub(r"(?m)^sha256=.*", f"sha256={digest}", script.read_text()))
    assert install(scripts, archive)[1] == {name: name for name in PROGRAMS}

    result, installed = install(scripts, archive, BERTH_FIRECRACKER="/opt/firecracker")
    assert (result.code, installed) == (0, {})
