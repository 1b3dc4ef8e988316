"""A volume's files through the API, with no sandbox."""

import io
import os
import tarfile
from concurrent.futures import ThreadPoolExecutor

from volumes.disks import MIB


def test_files_are_written_read_and_removed(stack, volume):
    data = os.urandom(3 * MIB)
    written = volume.write("deep/file", data).json
    assert (written["path"], written["size"]) == ("/deep/file", len(data))
    assert volume.read("/deep/file") == data
    remove = {"path": "/deep", "recursive": "true"}
    stack.http.delete(f"{volume.path}/files", params=remove)
    assert b"/deep/file" in volume.read("/deep/file", expect=404)


def test_cp_copies_a_folder_in_and_the_whole_volume_out(stack, volume, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/tool").write_text("#!/bin/sh")
    (tmp_path / "in/sub/tool").chmod(0o755)
    stack.berth("volume", "cp", tmp_path / "in", f"{volume}:/")
    stack.berth("volume", "cp", f"{volume}:/", tmp_path / "out")
    assert os.listdir(tmp_path / "out") == ["in"]
    assert (tmp_path / "out/in/sub/tool").read_text() == "#!/bin/sh"
    assert os.access(tmp_path / "out/in/sub/tool", os.X_OK)


def test_no_path_or_link_leads_out_of_the_volume(stack, volume):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        link = tarfile.TarInfo("top")
        link.type, link.linkname = tarfile.SYMTYPE, "/"
        tar.addfile(link)
    params = {"path": "/", "archive": "true"}
    stack.http.put(f"{volume.path}/files", data=archive.getvalue(), params=params)
    volume.read("/top/../../etc/passwd", expect=404)
    volume.write("/top/../file", b"inside")
    assert volume.names() == ["file", "top"]


def test_writes_at_the_same_time_take_turns(volume):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: volume.write(name, b"x"), "abc"))
    assert volume.names() == ["a", "b", "c"]


def test_a_write_that_does_not_fit_changes_nothing(volumes):
    volume = volumes.create("--size", "16M")
    before = volume.show()["stored_at"]
    assert "No space" in volume.write("/big", bytes(17 * MIB), expect=507).error["message"]
    assert volume.show()["stored_at"] == before


def test_a_read_sees_what_a_running_writer_wrote(volume, sandboxes):
    writer = sandboxes.create(volume.at())
    writer.sh("echo fresh >/data/file")
    assert volume.read("/file") == b"fresh\n"
    assert writer.sh("echo on") == "on"
