"""File calls over HTTP and gRPC."""

import io
import os
import tarfile
import threading

import grpc
import pytest

from support import wait_until


class Files:
    def __init__(self, sandbox):
        self.http, self.base = sandbox.client.http, f"{sandbox.path}/files"

    def put(self, path, data, expect=200, **params):
        return self.http.put(self.base, data=data, params={"path": path} | params, expect=expect)

    def get(self, path, verb="", expect=200, **params):
        return self.http.get(self.base + verb, params={"path": path} | params, expect=expect)

    def post(self, verb, expect=200, **fields):
        return self.http.post(self.base + verb, fields, expect=expect)

    def delete(self, path, expect=(200, 204), **params):
        return self.http.delete(self.base, params={"path": path} | params, expect=expect)

    def names(self, path):
        return [entry["name"] for entry in self.get(path, ":list").json["files"]]


@pytest.fixture
def files(box):
    return Files(box)


def archive_of(entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


@pytest.mark.parametrize("size", [0, 1, (5 << 20) + 1])
def test_curl_moves_a_file_in_and_out(stack, box, folder, tmp_path, size):
    data = os.urandom(size)
    (tmp_path / "data").write_bytes(data)
    url = f"{box.path}/files?path={folder}/new/data"
    info = stack.curl(url, "--fail", "-T", tmp_path / "data").json
    assert (info["size"], info["mode"], info["type"]) == (size, "0644", "file")
    assert stack.curl(url, "--fail").stdout == data


def test_grpc_streams_a_file_with_any_name(stack, box, folder):
    service = stack.grpc("api").FileService
    where = {"sandbox_id": box.id, "path": folder.encode() + b"/\xff\n$(x) %2F"}
    service.WriteFile([where | {"data": b"a", "mode": "0600"}, {"data": b""}, {"data": b"bc"}])
    chunks = list(service.ReadFile(where))
    assert b"".join(chunk.data for chunk in chunks) == b"abc"
    assert (chunks[0].info.name, chunks[0].info.mode) == (b"\xff\n$(x) %2F", "0600")


def test_a_broken_upload_leaves_the_old_file(stack, box, files, folder):
    files.put(f"{folder}/kept", b"old")
    abandon = threading.Event()

    def requests():
        yield {"sandbox_id": box.id, "path": f"{folder}/kept".encode(), "data": b"half"}
        abandon.wait()
        raise ConnectionAbortedError

    def upload():
        with pytest.raises(grpc.RpcError):
            stack.grpc("api").FileService.WriteFile(requests())

    uploader = threading.Thread(target=upload)
    uploader.start()
    try:
        wait_until(lambda: len(files.names(folder)) == 2, "the upload to begin")
    finally:
        abandon.set()
        uploader.join()
    wait_until(lambda: files.names(folder) == ["kept"], "the upload to be cleared away")
    assert files.get(f"{folder}/kept").body == b"old"


def test_a_write_keeps_the_mode_owner_and_links(box, files, folder):
    box.sh(f"install -D -m 750 -o user /dev/null {folder}/real; ln -s real {folder}/link")
    files.put(f"{folder}/link", b"new")
    link, real = files.get(folder, ":list").json["files"]
    assert (link["type"], link["link_target"]) == ("link", "real")
    assert (real["mode"], real["uid"], real["size"]) == ("0750", 1000, 3)


def test_a_write_goes_through_links_that_lead_nowhere_yet(box, files, folder):
    box.sh(f"mkdir {folder}; cd {folder}; ln -s {folder}/second first; ln -s below/real second")
    files.put(f"{folder}/first", b"new")
    assert box.sh(f"cd {folder}; readlink second; cat below/real") == "below/real\nnew"


def test_a_user_owns_what_it_makes_and_no_more(files):
    info = files.put("notes/a", b"x", user="user").json
    assert (info["path"], info["uid"]) == ("/home/user/notes/a", 1000)
    assert files.get("/home/user/notes", ":stat").json["uid"] == 1000
    files.get("/etc/shadow", user="user", expect=403)
    files.put("/etc/passwd", b"x", user="user", expect=403)
    assert files.get("/etc/shadow").body.startswith(b"root:")


def test_a_folder_is_listed_in_pages(box, files, folder):
    box.sh(f"mkdir {folder}; cd {folder}; touch {{100..349}}")
    names, token = [], ""
    for _ in range(5):
        page = files.get(folder, ":list", page_size=50, page_token=token).json
        names += [entry["name"] for entry in page["files"]]
        token = page["next_page_token"]
    assert (names, token) == ([str(n) for n in range(100, 350)], "")
    files.get(folder, ":list", page_size=1001, expect=400)
    files.get(folder, ":list", page_token="?", expect=400)


def test_make_move_and_remove(box, files, folder):
    for _ in range(2):
        assert files.post(":mkdir", path=f"{folder}/a/b", mode="0770").json["mode"] == "0770"
    box.sh(f"ln -s /etc {folder}/a/b/etc")
    assert files.post(":move", path=f"{folder}/a", destination=f"{folder}/c/d").json["name"] == "d"
    assert files.names(folder) == ["c"]

    assert "recursive" in files.delete(folder, expect=409).error["message"]
    files.delete(folder, recursive="true")
    files.get(folder, ":stat", expect=404)
    assert "passwd" in box.sh("ls /etc")


def test_a_file_of_proc_is_read_to_its_end(files):
    assert files.get("/proc/version").body.startswith(b"Linux version")


def test_refusals_name_the_cause(box, files, folder):
    box.sh(f"mkdir {folder}; mkfifo {folder}/pipe")
    refusals = [
        (files.get("/absent", expect=404), "/absent"),
        (files.delete("/absent", expect=404), "/absent"),
        (files.get("", expect=400), "path"),
        (files.get(folder, expect=400), "a folder"),
        (files.get(f"{folder}/pipe", expect=400), "not a regular file"),
        (files.get("/dev/zero", expect=400), "not a regular file"),
        (files.put(folder, b"x", expect=400), "a folder"),
        (files.put(f"{folder}/new/", b"x", expect=400), "a folder"),
        (files.put("/etc/passwd/x", b"x" * (4 << 20), expect=400), "Not a directory"),
        (files.put(f"{folder}/x", b"x", mode="rw", expect=400), "octal"),
        (files.post(":mkdir", path="/etc/passwd", expect=409), "exists"),
        (files.delete(f"{folder}/.", recursive="true", expect=400), "cannot be removed"),
    ]
    for refusal, text in refusals:
        assert text in refusal.error["message"]
    assert files.names(folder) == ["pipe"]


def test_an_archive_comes_back_as_it_went(files, folder):
    entries = {"d/é€" + "x" * 150: b"long", "d/e\u0301": b"", "d/\udcff": b"raw"}
    files.put(folder, archive_of(entries), archive="true")
    with tarfile.open(fileobj=io.BytesIO(files.get(f"{folder}/d", archive="true").body)) as archive:
        root, *members = archive.getmembers()
        assert (root.name, root.isdir()) == ("d", True)
        assert {member.name: archive.extractfile(member).read() for member in members} == entries


def test_a_bad_archive_is_refused_and_harms_nothing(files, folder):
    files.put(f"{folder}/in/kept", b"old")
    bad = [
        b"not an archive" * 100,
        archive_of({"../outside": b"x"}),
        archive_of({f"{folder}/outside": b"x"}),
        archive_of({"kept": b"x" * 5000})[:2000],
    ]
    for archive in bad:
        files.put(f"{folder}/in", archive, archive="true", expect=400)
    assert (files.names(folder), files.names(f"{folder}/in")) == (["in"], ["kept"])
    assert files.get(f"{folder}/in/kept").body == b"old"


def test_unsynced_writes_survive_each_suspend(stack, sandbox):
    for number in range(1, 6):
        sandbox.sh(f"echo {number} >> /rounds")
        stack.berth("suspend", sandbox)
        stack.berth("wake", sandbox)
    assert Files(sandbox).get("/rounds").body == b"1\n2\n3\n4\n5\n"
