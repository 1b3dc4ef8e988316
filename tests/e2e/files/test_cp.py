"""`berth cp`."""

import os
import stat


def describe(root):
    """Each entry's type and mode, with a link's target or a file's time and bytes."""
    found = {}
    for path in root.rglob("*"):
        status = path.lstat()
        detail = None
        if path.is_symlink():
            detail = os.readlink(path)
        elif path.is_file():
            detail = (int(status.st_mtime), status.st_nlink, path.read_bytes())
        found[path.relative_to(root)] = (stat.filemode(status.st_mode), detail)
    return found


def test_a_file_keeps_its_bytes_and_mode(stack, box, folder, tmp_path):
    source = tmp_path / "tool"
    source.write_bytes(os.urandom(1 << 20))
    source.chmod(0o750)
    box.sh(f"mkdir {folder}")
    stack.berth("cp", source, f"{box}:{folder}")
    stack.berth("cp", f"{box}:{folder}/tool", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == source.read_bytes()
    assert stat.S_IMODE((tmp_path / "back").stat().st_mode) == 0o750


def test_a_folder_keeps_its_modes_times_and_links(stack, box, folder, tmp_path):
    source = tmp_path / "tree"
    (source / "deep" / ("n" * 200)).mkdir(parents=True)
    (source / "empty").mkdir(mode=0o700)
    (source / "deep/ünï code\n").write_bytes(os.urandom(300000))
    (source / "run").write_text("#!/bin/sh\n")
    (source / "run").chmod(0o755)
    os.utime(source / "run", (1e9, 1e9))
    (source / "hard").hardlink_to(source / "run")
    (source / "soft").symlink_to("run")
    (source / "dangling").symlink_to("nowhere")

    stack.berth("cp", source, f"{box}:{folder}")
    assert box.sh(f"cd {folder}; stat -c '%a %Y %h' run; readlink soft") == "755 1000000000 2\nrun"
    stack.berth("cp", f"{box}:{folder}", tmp_path / "back")
    assert describe(tmp_path / "back") == describe(source)


def test_a_guest_s_folder_cannot_write_outside_its_destination(stack, box, folder, tmp_path):
    outside, destination = tmp_path / "outside", tmp_path / "destination"
    outside.mkdir()
    box.sh(f"mkdir {folder}; ln -s {outside} {folder}/way")
    stack.berth("cp", f"{box}:{folder}", destination)
    assert (destination / "way").is_symlink()

    box.sh(f"rm {folder}/way; mkdir {folder}/way; touch {folder}/way/planted")
    stack.berth("cp", f"{box}:{folder}/.", destination, check=False)
    assert list(outside.iterdir()) == []


def test_copying_into_a_linked_folder_keeps_the_link(stack, box, folder, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/added").touch()
    box.sh(f"mkdir -p {folder}/usr/lib; ln -s usr/lib {folder}/lib")
    stack.berth("cp", tmp_path / "lib", f"{box}:{folder}")
    assert box.sh(f"readlink {folder}/lib; ls {folder}/usr/lib") == "usr/lib\nadded"


def test_a_missing_source_is_named_and_makes_nothing(stack, box, tmp_path):
    result = stack.berth("cp", f"{box}:/absent", tmp_path / "copy", check=False)
    assert result.code != 0
    assert "/absent" in result.err
    assert list(tmp_path.iterdir()) == []
