"""The in-guest protocol on the wire: what other clients send, and bad input."""

import gzip
import json
import os
import secrets
import struct

import pytest

from support import wait_until

pytestmark = pytest.mark.newest_sdk

START = "/process.Process/Start"
STREAM = {"Content-Type": "application/connect+json"}
RAW = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": 'multipart/form-data; boundary="edge"'}


def frame(message, flags=0):
    data = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(data)) + data


def read_frame(response):
    flags, size = struct.unpack(">BI", response.read(5))
    return flags, json.loads(response.read(size))


def part(filename, data, name="file"):
    head = f'--edge\r\nContent-Disposition: form-data; name="{name}"; filename="{filename}"\r\n\r\n'
    return head.encode() + data + b"\r\n"


def script(text, **fields):
    return frame({"process": {"cmd": "sh", "args": ["-c", text]}} | fields)


class Envd:
    """Sends only the token, as older SDKs do."""

    def __init__(self, stack, box):
        self.http = stack.http.with_key(None)
        self.headers = {"X-Access-Token": box._envd_access_token}

    def post(self, path, body=None, headers=None, **options):
        return self.http.post(path, body, headers=self.headers | (headers or {}), **options)

    def stream(self, path, data, headers=None):
        sent = self.headers | STREAM | (headers or {})
        response = self.http.open("POST", path, data=data, headers=sent)
        assert response.status == 200
        return response

    def begin_upload(self, path, headers, data):
        """Sends the start of a larger body, and returns the connection."""
        connection = self.http.connect()
        sent = self.headers | headers | {"Content-Length": str(len(data) + 1000)}
        connection.request("POST", f"/files?path={path}", data, sent)
        return connection


@pytest.fixture
def envd(stack, shared_box):
    return Envd(stack, shared_box)


@pytest.fixture
def folder(shared_box):
    """It holds the file "f", which says "old"."""
    return os.path.dirname(shared_box.files.write(f"{secrets.token_hex(4)}/f", "old").path)


def contents(box, folder):
    return {each.name: each.size for each in box.files.list(folder)}


def test_a_wrong_token_or_another_sandbox_s_is_refused(stack, shared_box, box):
    http, named = stack.http.with_key(None), {"E2b-Sandbox-Id": shared_box.sandbox_id}
    token = shared_box._envd_access_token
    altered = token[:-1] + ("0" if token[-1] != "0" else "1")
    others = [box._envd_access_token, shared_box.traffic_access_token or "", stack.key]
    attempts = [named] + [named | {"X-Access-Token": each} for each in [altered, "x", *others]]
    for headers in [*attempts, {"X-Access-Token": altered}, {}]:
        for method, path, data, kind in (
            ("POST", START, script("touch /tmp/intruded"), STREAM),
            ("POST", "/process.Process/List", b"{}", {"Content-Type": "application/json"}),
            ("POST", "/files?path=/tmp/intruded", b"x", RAW),
            ("GET", "/files?path=/etc/passwd", None, {}),
        ):
            refusal = http.request(method, path, data=data, headers=headers | kind, expect=401)
            assert refusal.json["code"] == 401
    assert not shared_box.files.exists("/tmp/intruded")
    assert not box.files.exists("/tmp/intruded")

    signed = box.download_url("/etc/passwd").split("/files")[1]
    http.get(f"/files{signed}", headers=named, expect=401)
    http.get("/health", headers=named, expect=204)
    http.get("/health", headers={"E2b-Sandbox-Id": "absent"}, expect=502)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no message"),
        (b"\0\0\0", "inside a frame"),
        (script("true")[:-1], "inside a frame"),
        (script("true") * 2, "one message"),
        (b"\0\xff\xff\xff\xff", "limit"),
        (frame({}, flags=1), "uncompressed"),
        (frame(b"{\xff"), "not JSON"),
        (frame(b"[" * 5000), "not JSON"),
        (frame(b"[" + b"0," * 300_000 + b"0]"), "values"),
        (frame([]), "object"),
        (frame({}), "process.cmd"),
        (frame({"process": 1}), "process must be an object"),
        (frame({"process": {"cmd": "true", "args": [1]}}), "process.args"),
        (frame({"process": {"cmd": "a\0b"}}), "not JSON"),
        (script("true", pty={"size": {"rows": -1}}), "pty.size.rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_stream_gets_the_protocol_s_error(envd, data, cause):
    with envd.stream(START, data) as response:
        flags, end = read_frame(response)
    assert (flags, end["error"]["code"]) == (2, "invalid_argument")
    assert cause in end["error"]["message"]


def test_a_broken_unary_call_gets_the_protocol_s_error(envd):
    for method, body in (
        ("process.Process/SendInput", {"process": {"pid": 1}, "input": {"stdin": "*"}}),
        ("process.Process/SendSignal", {}),
        ("filesystem.Filesystem/ListDir", {"path": "/", "depth": 1.5}),
        ("filesystem.Filesystem/Stat", {"path": "x" * 5000}),
    ):
        assert envd.post(f"/{method}", body, expect=400).json["code"] == "invalid_argument"
    envd.post("/process.Process/List", {}, {"Connect-Timeout-Ms": "soon"}, expect=400)
    envd.post("/process.Process/List", {}, {"Content-Type": "application/proto"}, expect=415)
    envd.post("/process.Process/Absent", {}, expect=404)


def test_keepalives_tags_and_the_other_spellings_of_proto3(envd):
    request = script("exec cat", tag="reader", pty=None)
    with envd.stream(START, request, {"Keepalive-Ping-Interval": "1"}) as response:
        pid = read_frame(response)[1]["event"]["start"]["pid"]
        assert read_frame(response) == (0, {"event": {"keepalive": {}}})
        [listed] = envd.post("/process.Process/List", {}).json["processes"]
        assert (listed["pid"], listed["tag"]) == (pid, "reader")
        envd.post(
            "/process.Process/SendInput", {"process": {"pid": str(pid)}, "input": {"stdin": "-_8"}}
        )
        while "keepalive" in (event := read_frame(response)[1]["event"]):
            pass
        assert event == {"data": {"stdout": "+/8="}}
        envd.post("/process.Process/SendSignal", {"process": {"tag": "reader"}, "signal": 15})
        while "keepalive" in (event := read_frame(response)[1]["event"]):
            pass
        assert (event["end"]["exitCode"], event["end"]["exited"]) == (-1, False)
        assert (read_frame(response), response.read()) == ((2, {}), b"")

    made = envd.post("/filesystem.Filesystem/CreateWatcher", {"path": "/tmp"}).json
    for status in 200, 404:
        reference = {"watcher_id": made["watcherId"]}
        envd.post("/filesystem.Filesystem/RemoveWatcher", reference, expect=status)


@pytest.mark.parametrize(
    ("headers", "data"),
    [
        (FORM, part("f", b"new" * 50_000)),
        (FORM, part("f", b"new") + b"--edge"),
        (FORM, part("f", b"new") + b"--edges\r\n"),
        (FORM, b"--edge\r\n" + b"X: y\r\n" * 5000),
        (FORM, b'--edge\r\nContent-Disposition: form-data; name="file\r\n\r\n'),
        ({"Content-Type": "multipart/form-data"}, b"new"),
        ({"Content-Type": "text/plain"}, b"new"),
        (RAW | {"Content-Encoding": "br"}, b"new"),
        (RAW | {"Content-Encoding": "gzip"}, b"new"),
        (RAW | {"Content-Encoding": "gzip"}, gzip.compress(b"new" * 99_000)[:-1]),
        (RAW | {"Content-Encoding": "gzip"}, gzip.compress(b"new")[:-8] + bytes(8)),
    ],
    ids=lambda _: "",
)
def test_a_broken_upload_changes_nothing(envd, shared_box, folder, headers, data):
    refusal = envd.post(f"/files?path={folder}/f", None, headers, data=data, expect=400)
    assert refusal.json["code"] == 400
    wait_until(lambda: contents(shared_box, folder) == {"f": 3}, "the draft to go")
    assert shared_box.files.read(f"{folder}/f") == "old"


def test_a_form_may_be_chunked_gzipped_and_hold_other_fields(envd, shared_box, folder):
    near_miss = b"\r\n--edg\r\r\n--"
    body = (
        b"preamble\r\n"
        + part("", b"x", name="other")
        + part(f"{folder}/f", near_miss)
        + b"--edge--"
    )
    zipped = gzip.compress(body[:30]) + gzip.compress(body[30:])
    for data, coding in (body, "identity"), (zipped, "gzip"):
        bytewise = (data[at : at + 1] for at in range(len(data)))
        reply = envd.post("/files", None, FORM | {"Content-Encoding": coding}, data=bytewise)
        assert reply.json == [{"name": "f", "path": f"{folder}/f", "type": "file"}]
        assert shared_box.files.read(f"{folder}/f", format="bytes") == near_miss


def test_a_client_that_leaves_leaks_nothing(envd, shared_box, folder):
    for headers, data in (RAW, bytes(300_000)), (FORM, part("f", bytes(300_000))):
        connection = envd.begin_upload(f"{folder}/f", headers, data)
        wait_until(lambda: len(contents(shared_box, folder)) == 2, "the draft")
        connection.close()
        wait_until(lambda: contents(shared_box, folder) == {"f": 3}, "the draft to go")

    def held():
        listed = shared_box.commands.run("ls -l /proc/1/fd", user="root").stdout
        return listed.count("inotify"), listed.count("/big"), listed.count("socket:")

    before = held()
    shared_box.commands.run(f"truncate -s 1G {folder}/big")
    responses = [
        envd.http.open("GET", f"/files?path={folder}/big", headers=envd.headers),
        envd.stream("/filesystem.Filesystem/WatchDir", frame({"path": folder})),
        envd.stream(START, script("sleep 900", tag="left")),
    ]
    assert held()[:2] == (1, 1)
    for response in responses:
        response.close()
    wait_until(lambda: all(map(int.__le__, held(), before)), "the guest's calls to end")
    envd.post(
        "/process.Process/SendSignal", {"process": {"tag": "left"}, "signal": "SIGNAL_SIGKILL"}
    )


def test_a_browser_may_call_but_runs_nothing_that_it_downloads(envd, folder):
    asked = {"Origin": "https://app.example", "Access-Control-Request-Headers": "x-access-token"}
    allowed = envd.http.request("OPTIONS", START, headers=asked, expect=204).headers
    assert allowed["Access-Control-Allow-Headers"] == "x-access-token"
    headers = envd.http.get(f"/files?path={folder}/f", headers=envd.headers).headers
    assert headers["Access-Control-Allow-Origin"] == "*"
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''f"
