"""Watching a folder: by polling, as a stream, and from the CLI."""

import json
from contextlib import ExitStack

import pytest

from support import wait_until

COUNT_WATCHES = "ls -l /proc/1/fd | grep -c inotify || true"


class Watcher:
    def __init__(self, box, path, **fields):
        self.http = box.client.http
        reply = self.http.post(f"{box.path}/watchers", {"path": path} | fields).json
        self.path = f"{box.path}/watchers/{reply['id']}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.delete(self.path)

    def take_all(self):
        changes, more = [], True
        while more:
            page = self.http.post(f"{self.path}:take").json
            changes, more = changes + page["changes"], page["more"]
        return changes

    def take(self):
        return [f"{change['type']} {change['name']}" for change in self.take_all()]


def test_each_kind_of_change_is_taken_once(box, folder):
    box.sh(f"mkdir -p {folder}/below")
    with Watcher(box, folder) as watcher:
        box.sh(f"cd {folder}; echo x >a; chmod 600 a; mv a b; rm b; echo unseen >below/c")
        assert watcher.take() == [
            *("created a", "written a", "attributes a"),
            *("moved a", "created b", "removed b"),
        ]
        assert watcher.take() == []
        box.sh(f"rm -r {folder}")
        assert watcher.take() == ["removed below", "removed ."]
    box.client.http.post(f"{watcher.path}:take", expect=404)


def test_an_upload_shows_under_its_own_name(stack, box, folder):
    box.sh(f"mkdir {folder}")
    with Watcher(box, folder, details=True) as watcher:
        stack.http.put(f"{box.path}/files", data=b"one", params={"path": f"{folder}/f"})
        assert watcher.take() == ["created f", "attributes f", "written f"]
        stack.http.put(f"{box.path}/files", data=b"three", params={"path": f"{folder}/f"})
        mode, written = watcher.take_all()
    assert (mode["type"], written["type"]) == ("attributes", "written")
    assert (written["info"]["size"], written["info"]["details"]["owner"]) == (5, "root")


def test_a_recursive_watch_follows_folders_but_no_links(box, folder):
    box.sh(f"mkdir -p {folder}/in/old {folder}/out; ln -s ../out {folder}/in/link")
    with Watcher(box, f"{folder}/in", recursive=True) as watcher:
        box.sh(f"cd {folder}; echo x >out/unseen; mkdir -p in/a/b/c; echo x >in/a/b/c/f")
        assert set(watcher.take()) == {
            *("created a", "created a/b", "created a/b/c", "created a/b/c/f", "written a/b/c/f")
        }
        box.sh(f"cd {folder}; mv in/a in/old/new")
        assert watcher.take()[:2] == ["moved a", "created old/new"]
        box.sh(f"cd {folder}; rm in/old/new/b/c/f; mv in/old out/; mkdir out/old/new/unseen")
        assert watcher.take() == ["removed old/new/b/c/f", "moved old"]


def test_a_flood_of_changes_ends_in_an_overflow(box, folder):
    deep = "/".join(["d" * 250] * 12)
    box.sh(f"mkdir -p {folder}/{deep}")
    with Watcher(box, folder, recursive=True) as watcher:
        box.sh(f"cd {folder}/{deep}; for i in {{1..1500}}; do : >$i; done")
        changes = watcher.take()
        assert changes[0] == f"created {deep}/1"
        assert changes[-1] == "overflow ."
        box.sh(f"mkdir {folder}/later")
        assert watcher.take() == ["created later"]


def test_abandoned_watchers_do_not_blind_another(box, folder):
    deep = "/".join(["d" * 250] * 12)
    box.sh(f"mkdir -p {folder}/busy/{deep} {folder}/quiet")
    with ExitStack() as abandoned, Watcher(box, f"{folder}/quiet") as watcher:
        for _ in range(5):
            abandoned.enter_context(Watcher(box, f"{folder}/busy", recursive=True))
        box.sh(f"cd {folder}/busy/{deep}; for i in {{1..1500}}; do : >$i; done")
        box.sh(f"mkdir {folder}/quiet/new")
        assert watcher.take() == ["created new"]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"path": "/absent"}, 404),
        ({"path": "/etc/passwd"}, 400),
        ({"path": "/root", "user": "user"}, 403),
    ],
)
def test_only_a_readable_folder_can_be_watched(stack, box, fields, status):
    for method, route in ("POST", "watchers"), ("GET", "files:watch"):
        refusal = stack.http.request(method, f"{box.path}/{route}", params=fields, expect=status)
        assert fields["path"] in refusal.error["message"]


def test_watches_outlast_a_suspend_and_a_stream_ends_with_its_client(stack, box, folder):
    box.sh(f"mkdir {folder}")
    stream = stack.http.events(f"{box.path}/files:watch", params={"path": folder})
    with stream, Watcher(box, folder) as watcher:
        assert next(stream).event == "start"
        stack.berth("suspend", box)
        assert box.state == "suspended"
        stack.berth("wake", box)
        assert next(stream).event == "start"
        box.sh(f"mkdir {folder}/new")
        assert next(stream).json["change"] == {"type": "created", "name": "new"}
        assert watcher.take() == ["created new"]
    wait_until(lambda: box.sh(COUNT_WATCHES) == "0", "the watches to end")


def test_the_cli_prints_changes(stack, box, folder):
    box.sh(f"mkdir -p {folder}/below")
    with stack.spawn("watch", box, folder, "--recursive", "--json") as cli:
        try:
            assert b"watching" in cli.stderr.readline()
            box.sh(f"mkdir {folder}/below/new")
            assert json.loads(cli.stdout.readline()) == {"type": "created", "name": "below/new"}
        finally:
            cli.terminate()
