"""Sandboxes, commands, events and files over HTTP."""

import contextlib
import io
import json
import random
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_until

RAW = {"Content-Type": "application/octet-stream"}


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


def start(stack, box, **command):
    """Starts a detached command, and returns its path."""
    pid = stack.http.post(f"{box.path}/commands", command | {"detach": True}).json["pid"]
    return f"{box.path}/processes/{pid}"


def output(events):
    return "".join(event.json["stdout"] for event in events if event.event == "stdout")


def test_curl_alone_does_the_main_job(stack, sandboxes):
    made = stack.curl("/v1/sandboxes", "-X", "POST", "-w", "%{stderr}%{http_code}")
    sandbox = sandboxes.adopt(made.json["id"])
    assert (made.err, made.json["state"]) == ("201", "running")

    # curl -d calls its body a form.
    body = json.dumps({"shell": r"echo 100%+; printf '\377' >&2; exit 3"})
    result = stack.curl(f"{sandbox.path}/commands", "-d", body).json
    assert (result["exit_code"], result["stdout"]) == (3, "100%+\n")
    assert result["stderr"] == {"base64": "/w=="}

    missing = stack.curl(f"{sandbox.path}/commands", "-d", '{"argv": ["absent"]}').json
    assert missing["exit_code"] == 127
    assert "absent" in missing["stderr"]
    assert stack.curl(sandbox.path, "-X", "DELETE").json["state"] == "deleted"


def test_an_async_create_is_polled_repeated_and_watched(stack, sandboxes):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    accepted = stack.http.post(
        "/v1/sandboxes", headers=key | {"Prefer": "wait=0, respond-async"}, expect=202
    )
    sandbox = sandboxes.adopt(accepted.json["sandbox_id"])
    location = accepted.headers["Location"]
    assert location == f"/v1/operations/{accepted.json['id']}"

    with stack.http.events(f"{sandbox.path}/events") as events:
        wait_until(lambda: stack.http.get(location).json["done"], "the create")
        assert stack.http.get(location).json["sandbox"]["state"] == "running"
        assert stack.http.post("/v1/sandboxes", headers=key, expect=201).json["id"] == sandbox.id
        sandbox.delete()
        seen = list(events)
    assert {event.event for event in seen} == {"state"}
    assert [event.json["state"] for event in seen] == ["creating", "running", "deleted"]


def test_a_command_streams_as_it_runs(stack, box):
    command = {"shell": "echo ready; read line; echo $line >&2", "open_stdin": True}
    with stack.http.events(f"{box.path}/commands", command) as events:
        first = next(events)
        assert first.event == "start"
        assert next(events).json["stdout"] == "ready\n"
        pid = first.json["start"]["pid"]
        stack.http.post(f"{box.path}/processes/{pid}:stdin", {"data": "go\n"})
        late, last = events
    assert (late.event, late.json["stderr"], late.id) == ("stderr", "go\n", late.json["id"])
    assert (last.event, last.json["exit"]["code"]) == ("exit", 0)


def test_a_stream_resumes_with_nothing_lost_or_repeated(stack, box):
    process = start(stack, box, argv=["cat"], open_stdin=True)
    stack.http.post(f"{process}:stdin", {"data": "one\n"})
    with stack.http.events(f"{process}/events") as events:
        seen = next(event for event in events if event.event == "stdout")
    assert seen.json["stdout"] == "one\n"

    stack.http.post(f"{process}:stdin", {"data": "two\n", "close": True})
    with stack.http.events(f"{process}/events", last_event_id=seen.id) as events:
        assert output(events) == "two\n"
    with stack.http.events(f"{process}/events", params={"last_event_id": seen.id}) as events:
        assert output(events) == "two\n"


def test_an_error_before_the_first_event_is_an_http_error(stack, box):
    accept = {"Accept": "text/event-stream"}
    refused = stack.http.post(f"{box.path}/commands", {}, headers=accept, expect=400)
    assert "argv" in refused.error["message"]
    stack.http.get(f"{box.path}/processes/999999/events", headers=accept, expect=404)


def test_an_error_after_it_is_an_event(stack, sandbox):
    with stack.http.events(f"{sandbox.path}/commands", {"argv": ["sleep", "900"]}) as events:
        assert next(events).event == "start"
        sandbox.delete()
        (last,) = events
    assert last.event == "error"
    assert last.json["error"]["code"] == "not_found"


@pytest.mark.parametrize("keyed", [False, True])
def test_standard_input_takes_raw_bytes(stack, box, keyed):
    size = 500_000 if keyed else 3_000_000
    process = start(stack, box, argv=["wc", "-c"], open_stdin=True)
    headers = RAW | ({"Idempotency-Key": str(uuid.uuid4())} if keyed else {})
    # Either the key or the offset makes the repeat harmless.
    for _ in range(2):
        params = {} if keyed else {"offset": 0}
        stack.http.post(f"{process}:stdin", data=b"\xff" * size, headers=headers, params=params)
    stack.http.post(f"{process}:stdin?close=true", data=b"end", headers=RAW)
    with stack.http.events(f"{process}/events") as events:
        assert output(events) == f"{size + 3}\n"


def test_a_file_goes_in_and_out_through_curl(stack, box, tmp_path):
    content = random.Random(1).randbytes(5_000_000)
    (tmp_path / "in").write_bytes(content)
    url = f"{box.path}/files?path=/tmp/new/c++%20%26%ff"
    assert stack.curl(url, "-T", tmp_path / "in").json["size"] == len(content)
    assert stack.curl(url).stdout == content
    assert box.exec("ls", "/tmp/new", "--literal").stdout == b"c++ &\xff\n"


def test_files_are_made_listed_moved_and_removed(stack, box):
    files = f"{box.path}/files"
    stack.http.post(f"{files}:mkdir", {"path": "/tmp/tree/inner", "mode": "0700"})
    stack.http.put(files, params={"path": "/tmp/tree/a", "mode": "0755"})
    stack.http.post(f"{files}:move", {"path": "/tmp/tree/a", "destination": "/tmp/tree/b"})
    listed = stack.http.get(f"{files}:list?path=/tmp/tree").json["files"]
    assert [(each["name"], each["mode"]) for each in listed] == [("b", "0755"), ("inner", "0700")]
    assert stack.http.get(f"{files}?path=/tmp/tree/b").body == b""

    archive = stack.http.get(f"{files}?path=/tmp/tree&archive=true")
    assert archive.headers["Content-Type"] == "application/x-tar"
    with tarfile.open(fileobj=io.BytesIO(archive.body)) as tar:
        assert sorted(tar.getnames()) == ["tree", "tree/b", "tree/inner"]
    stack.http.put(f"{files}?path=/tmp/copy&archive=true", data=archive.body)
    assert stack.http.get(f"{files}:stat?path=/tmp/copy/tree/inner").json["type"] == "folder"

    stack.http.delete(f"{files}?path=/tmp/tree", expect=409)
    stack.http.delete(f"{files}?path=/tmp/tree&recursive=true")
    assert "/tmp/tree" in stack.http.get(f"{files}?path=/tmp/tree/b", expect=404).error["message"]


def test_an_upload_that_breaks_off_leaves_the_old_file(stack, box):
    url = f"{box.path}/files?path=/tmp/kept/file"
    stack.http.put(url, data=b"old")

    def uploading():
        return "/tmp/kept/" in box.sh("ls -l /proc/[0-9]*/fd; :")

    with contextlib.closing(stack.http.connect()) as connection:
        headers = {"Authorization": f"Bearer {stack.key}", "Content-Length": "1000000"}
        connection.request("PUT", url, b"new" * 1000, headers)
        wait_until(uploading, "the upload to start")
    wait_until(lambda: not uploading(), "the upload to be dropped")
    assert stack.http.get(url).body == b"old"


def test_an_upload_that_is_refused_early_gives_the_reason(stack, box):
    box.sh("mkdir /tmp/small && mount -t tmpfs -o size=1m none /tmp/small")

    def upload(path):
        # A terabyte is promised, so only an early answer can come at all.
        body = (bytes(1 << 20) for _ in range(16))
        return stack.http.put(path, data=body, headers={"Content-Length": 1 << 40}, expect=None)

    assert upload("/v1/sandboxes/absent/files?path=/x").status == 404
    full = upload(f"{box.path}/files?path=/tmp/small/big")
    assert (full.status, full.error["code"]) == (507, "resource_exhausted")
    assert "/tmp/small/big" in full.error["message"]


def test_repeats_at_the_same_instant_all_get_the_result(stack, sandbox):
    def change(key):
        return stack.http.put(f"{sandbox.path}/policy", {}, headers={"Idempotency-Key": key}).status

    with ThreadPoolExecutor(8) as pool:
        for _ in range(10):
            assert list(pool.map(change, [str(uuid.uuid4())] * 8)) == [200] * 8
