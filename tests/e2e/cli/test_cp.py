"""`berth cp`. tests/unit/cli has the hostile archives."""

import os
import random
import stat
import uuid

import pytest


@pytest.fixture
def there(shared_sandbox):
    """A new folder in the sandbox, as ID:/path."""
    path = f"/tmp/{uuid.uuid4()}"
    shared_sandbox.exec("mkdir", path)
    return f"{shared_sandbox}:{path}"


def describe(folder):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    paths = [folder, *folder.rglob("*")]
    return {str(path.relative_to(folder)): (path.lstat().st_mode, content(path)) for path in paths}


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    (root / "sub/empty").mkdir(parents=True)
    (root / "run").write_text("#!/bin/sh\n")
    (root / "run").chmod(0o751)
    (root / "sub").chmod(0o750)
    (root / os.fsdecode(b"sub/\xff \n\xc3\xa9" + b"n" * 200)).write_bytes(b"\0odd")
    (root / "link").symlink_to("sub/../run")
    (root / "dangling").symlink_to("/absent")
    (root / "hard").hardlink_to(root / "run")
    return root


def test_a_file_goes_both_ways_with_its_mode(stack, there, tmp_path):
    source = tmp_path / "a b%+?.bin"
    source.write_bytes(random.Random(1).randbytes(3 << 20))
    source.chmod(0o740)
    (tmp_path / "back").mkdir()
    stack.berth("cp", source, there)
    stack.berth("cp", f"{there}/{source.name}", tmp_path / "back")
    stack.berth("cp", f"{there}/{source.name}", tmp_path / "renamed")
    assert describe(tmp_path / "back" / source.name) == describe(source)
    assert describe(tmp_path / "renamed") == describe(source)


def test_a_folder_goes_both_ways(stack, there, tree, tmp_path):
    stack.berth("cp", tree, f"{there}/new/copy")
    stack.berth("cp", f"{there}/new/copy", tmp_path / "back")
    assert describe(tmp_path / "back") == describe(tree)


def test_a_folder_goes_inside_one_that_exists(stack, there, tree, tmp_path):
    inside, merged = tmp_path / "inside", tmp_path / "merged"
    inside.mkdir()
    merged.mkdir()
    (merged / "mine").write_text("kept")
    stack.berth("cp", f"{tree}/", there)
    stack.berth("cp", f"{tree}/sub/.", there)
    stack.berth("cp", f"{there}/tree", inside)
    stack.berth("cp", f"{there}/.", merged)
    assert describe(inside / "tree") == describe(tree)
    assert {"mine", "tree", "empty"} < set(os.listdir(merged))


def test_standard_streams_and_a_named_link(stack, shared_sandbox, there):
    stack.berth("cp", "-", f"{there}/file", input=b"\0\xff")
    shared_sandbox.exec("ln", "-s", "file", f"{there.split(':')[1]}/link")
    assert stack.berth("cp", f"{there}/link", "-").stdout == b"\0\xff"
    assert stack.berth("cp", f"{there}/file", "/dev/stdout").stdout == b"\0\xff"


def test_a_guest_cannot_write_outside_or_gain_privilege(stack, shared_sandbox, there, tmp_path):
    folder = there.split(":")[1]
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    out.mkdir()
    shared_sandbox.sh(f"cd {folder}; ln -s {outside} door; touch su; chmod 4755 su; mkfifo pipe")
    stack.berth("cp", f"{there}/.", out)
    assert sorted(os.listdir(out)) == ["door", "su"]
    assert stat.S_IMODE((out / "su").stat().st_mode) == 0o755

    shared_sandbox.sh(f"cd {folder}; rm door; mkdir door; touch door/planted")
    assert "refused" in stack.berth("cp", f"{there}/.", out, check=False).err
    assert "refused" in stack.berth("cp", f"{there}/door", out, check=False).err
    assert os.listdir(outside) == []


def test_failures_name_the_path_and_lose_nothing(stack, there, tree):
    before = describe(tree)
    stack.berth("cp", tree / "run", there)
    for source, destination, message in [
        (tree / "absent", there, "absent"),
        (f"{there}/absent", tree / "run", "absent"),
        (there, tree / "run", "in place of a link or a file"),
        (tree, f"{there}/run", "onto the file"),
        (f"{there}/run", tree / "no/folder", "tree/no"),
    ]:
        result = stack.berth("cp", source, destination, check=False)
        assert result.code == 1
        assert message in result.err
    assert describe(tree) == before
