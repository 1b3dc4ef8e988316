"""A lifetime that is that of one run, and a sandbox that only its owner wakes."""

from support import wait_until


def test_a_run_ends_in_a_suspend_that_only_a_wake_ends(stack, sandboxes):
    settings = {"awake_seconds": 900, "suspend_at_expiry": True, "manual_wake": True}
    made = stack.http.post("/v1/sandboxes", settings | {"lifetime_seconds": 1, "annotation": "é"})
    sandbox = sandboxes.adopt(made.json["id"])
    wait_until(lambda: sandbox.state == "suspended", "its run to end")
    assert (sandbox.show()["expires_at"], sandbox.show()["annotation"]) == ("", "é")
    assert "no call wakes it" in sandbox.exec("true", check=False).err
    stack.http.patch(sandbox.path, {"lifetime_seconds": 1}, expect=409)

    stack.berth("wake", sandbox.id)
    assert sandbox.show()["expires_at"] > sandbox.show()["state_since"]
    stack.berth("suspend", sandbox.id)
    stack.http.patch(sandbox.path, {"retention_seconds": 1})
    wait_until(
        lambda: stack.http.get(sandbox.path, expect=(200, 404)).status == 404,
        "its retention to end",
    )


def test_the_end_of_a_run_needs_runs(stack):
    refusal = stack.http.post("/v1/sandboxes", {"suspend_at_expiry": True}, expect=400)
    assert "awake_seconds" in refusal.json["error"]["message"]
