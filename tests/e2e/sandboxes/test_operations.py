"""The journal, as a client meets it: polling, idempotency and racing calls."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_until
from support.leaks import assert_nothing_leaks, descriptors

RUN = secrets.token_hex(8)  # a stack that is kept between runs remembers keys
ASYNC = {"Prefer": "respond-async"}


def keyed(key):
    return {"Idempotency-Key": f"{RUN} {key}"}


def outcome(stack, operation):
    path = f"/v1/operations/{operation['id']}"
    wait_until(lambda: stack.http.get(path).json["done"], "the operation to end")
    return stack.http.get(path).json


def test_a_caller_may_poll_in_place_of_waiting(stack, sandboxes):
    with stack.fault("api.create.journalled", "hold"):
        operation = stack.http.post("/v1/sandboxes", {}, headers=ASYNC, expect=202).json
        sandbox = sandboxes.adopt(operation["sandbox_id"])
        assert (operation["done"], sandbox.state) == (False, "creating")
    ended = outcome(stack, operation)
    assert (ended["state"], ended["sandbox"]["state"]) == ("succeeded", "running")


def test_a_failed_operation_gives_its_error(stack):
    with stack.fault("api.create.journalled"):
        operation = stack.http.post("/v1/sandboxes", {}, headers=ASYNC, expect=202).json
        ended = outcome(stack, operation)
    assert (ended["state"], ended["error"]["code"]) == ("failed", "internal")
    stack.http.get(f"/v1/sandboxes/{operation['sandbox_id']}", expect=404)


def test_an_operation_is_found_by_its_key(stack, sandbox):
    path = "/v1/operations/by-key"
    assert "Idempotency-Key" in stack.http.get(path, expect=400).error["message"]
    stack.http.get(path, headers=keyed("sought"), expect=404)
    with stack.fault("api.pause.journalled"):
        failed = stack.http.post(f"{sandbox.path}:pause", headers=keyed("sought"), expect=500)
    found = stack.http.get(path, headers=keyed("sought")).json
    assert (found["id"], found["state"]) == (failed.headers["Berth-Operation"], "failed")


def test_repeats_of_a_create_make_one_sandbox(stack, sandboxes):
    def create(_):
        return stack.http.post("/v1/sandboxes", {}, headers=keyed("one"), expect=(201, 409))

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(create, range(4)))
    (id,) = {answer.json["id"] for answer in [*answers, create(0)] if answer.status == 201}
    sandboxes.adopt(id)
    assert [listed["id"] for listed in stack.berth("ls", "--json").json] == [id]
    reused = stack.http.post("/v1/sandboxes", {"cpus": 1}, headers=keyed("one"), expect=409)
    assert "different request" in reused.error["message"]


def test_a_key_whose_call_failed_can_be_tried_again(stack, sandboxes):
    body = {"disk_bytes": "20G"}  # whose caller waits to the end
    with stack.fault("api.create.committing"):
        stack.http.post("/v1/sandboxes", body, headers=keyed("again"), expect=500)
    made = stack.http.post("/v1/sandboxes", body, headers=keyed("again")).json
    assert sandboxes.adopt(made["id"]).state == "running"


def test_a_key_is_honoured_on_every_kind_of_change(stack, sandbox):
    def twice(method, path, body=None, **options):
        headers = keyed(f"{sandbox.id} {method} {path}")
        first = stack.http.request(method, path, body, headers=headers, **options).json
        assert stack.http.request(method, path, body, headers=headers, **options).json == first
        return first

    twice("POST", f"{sandbox.path}/commands", {"shell": "echo once >>/log"})
    twice("POST", f"{sandbox.path}/files:move", {"path": "/log", "destination": "/moved"})
    assert sandbox.sh("cat /moved") == "once"

    upload = {"data": b"first", "params": {"path": "/up"}, "headers": keyed("upload")}
    stack.http.put(f"{sandbox.path}/files", **upload)
    sandbox.sh("echo second >/up")
    stack.http.put(f"{sandbox.path}/files", **upload)
    assert sandbox.sh("cat /up") == "second"

    twice("DELETE", f"/v1/checkpoints/{twice('POST', f'{sandbox.path}:checkpoint')['id']}")
    twice("DELETE", sandbox.path)


def test_another_projects_sandbox_is_not_found(stack, sandbox):
    checkpoint = stack.berth("checkpoint", sandbox).out
    operation = stack.http.post(f"{sandbox.path}:wake", headers=ASYNC, expect=202).json["id"]
    stack.berth("project", "create", "strangers")
    stranger = stack.http.with_key(stack.berth("key", "create", "--project", "strangers").out)

    assert stranger.get("/v1/sandboxes").json["sandboxes"] == []
    assert stranger.get("/v1/checkpoints").json["checkpoints"] == []
    for verb in ("pause", "suspend", "wake", "checkpoint", "fork"):
        stranger.post(f"{sandbox.path}:{verb}", expect=404)
    for tail in ("", "/events", "/policy", "/processes", "/files?path=/etc/passwd"):
        stranger.get(sandbox.path + tail, expect=404)
    stranger.post(f"{sandbox.path}:rollback", {"checkpoint_id": checkpoint}, expect=404)
    stranger.post(f"{sandbox.path}/commands", {"shell": "true"}, expect=404)
    stranger.put(f"{sandbox.path}/policy", {}, expect=404)
    stranger.patch(sandbox.path, {"lifetime_seconds": 1}, expect=404)
    stranger.delete(sandbox.path, expect=404)
    stranger.get(f"/v1/operations/{operation}", expect=404)
    stranger.get(f"/v1/checkpoints/{checkpoint}", expect=404)
    stranger.delete(f"/v1/checkpoints/{checkpoint}", expect=404)
    stranger.post("/v1/sandboxes", {"checkpoint_id": checkpoint}, expect=404)
    stranger.post("/v1/nodes/local:drain", expect=403)

    assert (sandbox.state, sandbox.show()["expires_at"]) == ("running", "")
    stack.berth("checkpoint", "rm", checkpoint)
    stack.berth("project", "rm", "strangers")


@pytest.mark.timeout(900)
@pytest.mark.long
def test_fifty_creates_and_deletes_leave_nothing(stack):
    def cycle(number):
        assert stack.berth("run", "--", "echo", number).out == str(number)

    # Connections to PostgreSQL are made on demand and kept, so a first round sets the baseline.
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(cycle, range(10)))
        assert_nothing_leaks(stack)
        before = descriptors(stack)
        list(pool.map(cycle, range(50)))

    assert stack.berth("ls", "--json").json == []
    assert_nothing_leaks(stack)
    slack = {"api": 8, "template": 8, "credential": 8}
    wait_until(
        lambda: all(
            now <= before[name] + slack.get(name, 0) for name, now in descriptors(stack).items()
        ),
        f"descriptors to come back to {before}",
    )
