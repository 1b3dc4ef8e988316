"""What checkpoints count for against --max-storage."""

import pytest

from support import Sandboxes
from tenancy.tenants import Tenant

MIB = 1 << 20
FILL = 16 * MIB


@pytest.fixture
def owner(stack):
    with Tenant(stack) as tenant:
        limit(stack, tenant.one, "1T")  # usage is shown only with a quota
        yield tenant.one
        for checkpoint in tenant.one.http.get("/v1/checkpoints").json["checkpoints"]:
            tenant.one.berth("checkpoint", "rm", checkpoint["id"])


def limit(stack, owner, size):
    stack.berth("project", "set", "one", "--org", owner.made["org"], "--max-storage", size)


def used(owner):
    return owner.http.get("/v1/projects/one").json["usage"]["storage_bytes"]


def fill(sandbox, path="/noise"):
    sandbox.sh(f"head -c {FILL} /dev/urandom >{path}; sync")


def take(sandbox):
    return sandbox.client.http.post(f"{sandbox.path}:checkpoint", {}).json


def test_a_checkpoint_of_a_suspended_sandbox_counts_for_what_it_keeps(stack, owner):
    with Sandboxes(owner) as sandboxes:
        sandbox = sandboxes.create()
        disk = used(owner)
        fill(sandbox)
        owner.berth("suspend", sandbox)
        limit(stack, owner, disk + FILL)
        owner.http.post(f"{sandbox.path}:checkpoint", {}, expect=429)
        limit(stack, owner, "1T")

        assert take(sandbox)["stored_bytes"] == 0
        once = used(owner) - disk
        take(sandbox)
    assert used(owner) == once > FILL


def test_what_checkpoints_share_counts_once_and_until_the_last_has_gone(owner):
    with Sandboxes(owner) as sandboxes:
        sandbox = sandboxes.create()
        fill(sandbox)
        first, second, third = (take(sandbox) for _ in range(3))
        owner.berth("rollback", sandbox, first["id"])
        branch = take(sandbox)
    assert used(owner) == sum(each["stored_bytes"] for each in (first, second, third, branch))

    owner.berth("checkpoint", "rm", branch["id"])
    for checkpoint in (second, first):
        before = used(owner)
        owner.berth("checkpoint", "rm", checkpoint["id"])
        assert FILL < used(owner) <= before
    assert used(owner) > third["stored_bytes"]
    owner.berth("checkpoint", "rm", third["id"])
    assert used(owner) == 0


def test_a_checkpoint_counts_for_the_contents_of_a_volume_that_has_gone(owner):
    size = 64 * MIB
    owner.berth("volume", "create", "data", "--size", size)
    try:
        with Sandboxes(owner) as sandboxes:
            sandbox = sandboxes.create("--volume", "data:/data")
            fill(sandbox, "/data/noise")
            own = take(sandbox)["stored_bytes"]
        assert own <= used(owner) - size < own + FILL
    finally:
        owner.berth("volume", "rm", "data")
    assert used(owner) > own + FILL


def test_a_checkpoint_of_an_earlier_release_counts_for_what_it_stored(stack, owner):
    with Sandboxes(owner) as sandboxes:
        sandbox = sandboxes.create()
        disk = used(owner)
        old = take(sandbox)
        stack.psql(
            f"""UPDATE berth_api.snapshots
                SET whole_bytes = NULL, running_bytes = NULL, line_id = NULL WHERE id =
                (SELECT snapshot_id FROM berth_api.checkpoints WHERE id = '{old["id"]}')"""
        )
        assert used(owner) - disk == old["stored_bytes"]
        new = take(sandbox)
    assert used(owner) == old["stored_bytes"] + new["stored_bytes"]
    owner.berth("checkpoint", "rm", old["id"])
    assert used(owner) > new["stored_bytes"]
