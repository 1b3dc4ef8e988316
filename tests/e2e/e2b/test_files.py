"""Files through the SDK."""

import asyncio
import datetime
import io
import json
import os
import secrets
import urllib.error
import urllib.request

import pytest


@pytest.fixture
def files(shared_box):
    return shared_box.files


@pytest.fixture
def folder():
    """A relative path that no other test uses. It does not exist yet."""
    return secrets.token_hex(4)


def changes(events):
    return [f"{event.type.value} {event.name}" for event in events]


@pytest.mark.parametrize(
    "options", [{}, {"use_octet_stream": True}, {"use_octet_stream": True, "gzip": True}]
)
@pytest.mark.parametrize("size", [0, 1_000_001])
def test_bytes_go_in_and_come_out(files, folder, options, size):
    data = os.urandom(size // 2) + b"\r\n--" * (size // 8)
    written = files.write(
        f"{folder}/new/data", io.BytesIO(data), **{"use_octet_stream": False} | options
    )
    assert (written.name, written.path) == ("data", f"/home/user/{folder}/new/data")
    assert files.read(written.path, format="bytes") == data
    assert b"".join(files.read(written.path, format="stream", gzip=True)) == data


def test_many_files_with_awkward_names(e2b, files, folder):
    names = ["a b+c.txt", "é/€;=.txt", "back\\slash", "100%41", "empty"]
    entries = [{"path": f"~/{folder}/{name}", "data": name.removeprefix("empty")} for name in names]
    written = files.write_files(entries)
    assert [each.path for each in written] == [f"/home/user/{folder}/{name}" for name in names]
    assert [files.read(each["path"]) for each in entries] == [each["data"] for each in entries]
    with pytest.raises(e2b.InvalidArgumentException, match="twice"):
        files.write_files([entries[0], entries[0]])


def test_a_file_call_may_do_what_root_may_and_the_user_owns_the_result(e2b, shared_box, folder):
    files = shared_box.files
    files.write(f"/root/{folder}/f", "mine")
    assert files.read(f"/root/{folder}/f") == "mine"
    assert files.get_info(f"/root/{folder}").owner == "user"
    assert files.write(f"{folder}/f", "", user="root").path == f"/root/{folder}/f"
    assert files.get_info(f"/root/{folder}/f").owner == "root"
    for call in files.read, files.get_info:
        with pytest.raises(e2b.AuthenticationException):
            call("f", user="nobody-here")


def test_info(e2b, shared_box, folder):
    files, path = shared_box.files, f"/home/user/{folder}"
    files.write(f"{folder}/f", "four")
    info = files.get_info(f"./{folder}/x/../f")
    assert (info.name, info.path, info.type) == ("f", f"{path}/f", e2b.FileType.FILE)
    assert (info.size, info.mode, info.permissions) == (4, 0o644, "-rw-r--r--")
    assert (info.owner, info.group, info.symlink_target) == ("user", "user", None)
    age = datetime.datetime.now(datetime.UTC) - info.modified_time.replace(tzinfo=datetime.UTC)
    assert abs(age.total_seconds()) < 600
    assert (files.get_info("~").path, files.get_info("/tmp").permissions) == (
        *("/home/user", "dtrwxrwxrwx"),
    )
    shared_box.commands.run("ln -s f link", cwd=folder)
    link = files.get_info(f"{folder}/link")
    assert (link.symlink_target, link.mode) == (f"{path}/f", 0o644)
    assert link.type == getattr(e2b.FileType, "SYMLINK", e2b.FileType.FILE)


def test_folders(e2b, shared_box, folder):
    files = shared_box.files
    assert [files.make_dir(f"{folder}/a/b/c") for _ in range(2)] == [True, False]
    files.write(f"{folder}/a.txt", "")
    shared_box.commands.run("ln -s .. a/up", cwd=folder)

    def listed(path=folder, **options):
        return [each.path.split(f"{folder}/")[1] for each in files.list(path, **options)]

    assert listed() == ["a", "a.txt"]
    assert listed(depth=2) == ["a", "a/b", "a/up", "a.txt"]
    assert listed(depth=99) == ["a", "a/b", "a/b/c", "a/up", "a.txt"]
    assert files.rename(f"{folder}/a/b", f"{folder}/new/d").name == "d"
    assert listed(f"{folder}/new", depth=2) == ["new/d", "new/d/c"]
    for _ in range(2):
        files.remove(folder)
        assert not files.exists(folder)


@pytest.mark.newest_sdk
def test_a_list_of_many_pages(shared_box, folder):
    shared_box.commands.run(f"mkdir {folder}; cd {folder}; touch {{1000..2100}}", timeout=300)
    assert [each.name for each in shared_box.files.list(folder)] == list(
        map(str, range(1000, 2101))
    )


def test_each_failure_has_its_class(e2b, files):
    for call in files.read, files.get_info, files.list, files.watch_dir:
        with pytest.raises(e2b.FileNotFoundException, match="/absent"):
            call("/absent")
    with pytest.raises(e2b.FileNotFoundException):
        files.rename("/absent", "/other")
    for call in files.list, files.make_dir, files.watch_dir:
        with pytest.raises(e2b.InvalidArgumentException):
            call("/etc/passwd")
    for call in files.read, lambda path: files.write(path, "x"):
        for path in "/etc", "~root/x":
            with pytest.raises(e2b.InvalidArgumentException):
                call(path)


def test_a_full_disk_keeps_the_old_file(e2b, shared_box, folder):
    path = f"/mnt/{folder}"
    shared_box.commands.run(f"mkdir {path}; mount -t tmpfs -o size=1M small {path}", user="root")
    shared_box.files.write(f"{path}/f", "old")
    with pytest.raises(e2b.NotEnoughSpaceException):
        shared_box.files.write(f"{path}/f", bytes(32 << 20))
    assert [(each.name, each.size) for each in shared_box.files.list(path)] == [("f", 3)]


@pytest.mark.newest_sdk
def test_metadata(e2b, files, folder):
    assert files.write(f"{folder}/f", "x", metadata={"By": "me", "n": ""}).metadata == (
        kept := {"by": "me", "n": ""}
    )
    assert files.rename(f"{folder}/f", f"{folder}/g").metadata == kept
    assert files.list(folder)[0].metadata == kept
    files.write(f"{folder}/g", "y")
    assert files.get_info(f"{folder}/g").metadata is None
    with pytest.raises(e2b.InvalidArgumentException):
        files.write(f"{folder}/h", "x", metadata={"long": "x" * 5000})


def test_a_polled_watch_outlasts_the_api(e2b, stack, files, folder, sdk_version):
    files.make_dir(f"{folder}/below")
    watch = files.watch_dir(folder, recursive=True)
    files.write(f"{folder}/below/f", "x")
    assert changes(watch.get_new_events()) == ["create below/f", "chmod below/f", "write below/f"]
    files.rename(f"{folder}/below/f", f"{folder}/g")
    files.remove(f"{folder}/g")
    if sdk_version == "oldest":  # once is enough
        stack.kill("api")
    assert changes(watch.get_new_events()) == ["rename below/f", "create g", "remove g"]
    assert watch.get_new_events() == []
    watch.stop()


@pytest.mark.newest_sdk
def test_a_change_can_carry_its_entry(files, folder):
    files.make_dir(folder)
    watch = files.watch_dir(folder, include_entry=True, allow_network_mounts=True)
    files.write(f"{folder}/f", "four")
    entry = watch.get_new_events()[-1].entry
    assert (entry.path, entry.size, entry.owner) == (f"/home/user/{folder}/f", 4, "user")
    watch.stop()


def test_async_files_and_a_streamed_watch(e2b, shared_box, folder, run_async):
    async def scenario():
        files = (await e2b.AsyncSandbox.connect(shared_box.sandbox_id)).files
        await files.make_dir(folder)
        events = asyncio.Queue()
        watch = await files.watch_dir(folder, events.put_nowait, timeout=300)
        await files.write(f"{folder}/f", "text")
        seen = [await asyncio.wait_for(events.get(), 120) for _ in range(3)]
        await watch.stop()
        assert changes(seen) == ["create f", "chmod f", "write f"]
        assert await files.read(f"{folder}/f") == "text"
        assert [each.name for each in await files.list(folder)] == ["f"]
        with pytest.raises(e2b.FileNotFoundException):
            await files.watch_dir("/absent", events.put_nowait)

    run_async(scenario())


def fetch(url, data=None):
    request = urllib.request.Request(url, data, {"Content-Type": "application/octet-stream"})
    try:
        with urllib.request.urlopen(request) as response:
            return response.read()
    except urllib.error.HTTPError as refusal:
        return json.load(refusal)


def test_signed_urls(shared_box, folder):
    path = f"{folder}/a+b c.txt"
    upload, download = shared_box.upload_url(path), shared_box.download_url(path, "user", 600)
    assert json.loads(fetch(upload, b"signed"))[0]["path"] == f"/home/user/{path}"
    assert fetch(download) == b"signed"

    invalid = {"code": 401, "message": "invalid signature"}
    assert fetch(upload) == fetch(download, b"other") == invalid
    assert fetch(download.replace(folder, "other")) == invalid
    assert fetch(download.replace("username=user", "username=root")) == invalid
    assert fetch(download.replace("expiration=", "expiration=1")) == invalid
    assert fetch(download.split("&signature")[0])["code"] == 401
    assert fetch(shared_box.download_url(path, None, -5)) == {
        "code": 401,
        "message": "signature is already expired",
    }
    assert shared_box.files.read(path) == "signed"
