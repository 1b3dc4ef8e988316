"""Organisations, projects and keys: who sees what, and who may change it."""

import re
from functools import partial

import grpc
import pytest

from support import Sandboxes, wait_until
from tenancy.tenants import Holder, Tenant


@pytest.fixture
def tenant(stack):
    with Tenant(stack) as made:
        yield made


@pytest.fixture(scope="module")
def stranger(stack):
    with Tenant(stack) as made:
        yield made


def names(client, kind, **params):
    return [item["name"] for item in client.http.get(f"/v1/{kind}", params=params).json[kind]]


def test_the_cli_manages_the_whole_hierarchy(stack):
    org = stack.berth("org", "create", "acme").out
    project = stack.berth("project", "create", "web", "--org", "acme").out
    key = stack.berth("key", "create", "--org", "acme", "--project", "web").out
    assert re.fullmatch("[a-z0-9]+", org + project)
    assert re.fullmatch("e2b_[0-9a-f]{40}", key)

    as_web = {"env": {"BERTH_API_KEY": key}}
    assert [p["id"] for p in stack.berth("project", "ls", "--json", **as_web).json] == [project]
    assert "still has projects" in stack.berth("org", "rm", "acme", check=False).err
    stack.berth("project", "rm", "web", "--org", "acme")
    assert "was deleted" in stack.berth("project", "ls", check=False, **as_web).err
    stack.berth("org", "rm", "acme")
    assert "acme" not in stack.berth("org", "ls").out


@pytest.mark.parametrize("key", [None, "wrong", "e2b_" + "0" * 40, "e2b_" + "0" * 400])
def test_a_missing_or_wrong_key_is_401(stack, key):
    assert stack.http.with_key(key).get("/v1/projects", expect=401).error["code"] == (
        "unauthenticated"
    )


def test_a_key_is_shown_once_stored_hashed_and_revoked_at_once(stack, tenant):
    listed = tenant.admin.http.get("/v1/keys", params={"project": "two"}).json["keys"]
    assert listed == [tenant.two.made | {"key": ""}]

    repeatable = {"headers": {"Idempotency-Key": "once"}}
    made = tenant.admin.http.post("/v1/keys", {}, **repeatable).json
    assert tenant.admin.http.post("/v1/keys", {}, **repeatable).json == made
    kept = stack.pg_dump().decode() + stack.log("api")
    assert made["id"] in kept
    for key in (made["key"], stack.key):
        assert key.removeprefix("e2b_") not in kept
        assert key.encode().hex() not in kept

    tenant.two.http.get("/v1/sandboxes")
    tenant.admin.berth("key", "rm", tenant.two.made["id"])
    tenant.two.http.get("/v1/sandboxes", expect=401)


def test_another_tenants_objects_do_not_exist(tenant, stranger):
    theirs = stranger.projects["one"]
    for client in (tenant.admin, tenant.one):
        for path in (f"/v1/orgs/{stranger.name}", f"/v1/projects/{theirs}"):
            client.http.get(path, expect=404)
            client.http.patch(path, {"name": "mine"}, expect=404)
            client.http.delete(path, expect=404)
        client.http.delete(f"/v1/keys/{stranger.one.made['id']}", expect=404)
        client.http.post("/v1/keys", {"project": theirs}, expect=404)
        client.http.post("/v1/projects", {"name": "mine", "org": stranger.id}, expect=404)
        client.http.get("/v1/keys", params={"org": stranger.id}, expect=404)
        for project in (theirs, f"{stranger.name}/one"):
            client.http.get("/v1/sandboxes", headers={"Berth-Project": project}, expect=404)
        assert names(client, "orgs") == [tenant.name]
    stranger.admin.http.get(f"/v1/projects/{theirs}")


def test_a_project_key_sees_one_project_and_administers_nothing(tenant):
    http = tenant.one.http
    assert names(tenant.one, "projects") == ["one"]
    http.get("/v1/projects/two", expect=404)
    http.get("/v1/sandboxes", headers={"Berth-Project": "two"}, expect=404)
    http.delete(f"/v1/keys/{tenant.admin.made['id']}", expect=404)

    http.patch("/v1/projects/one", {"ceiling": {}}, expect=403)
    http.patch(f"/v1/orgs/{tenant.name}", {"ceiling": {}}, expect=403)
    http.delete("/v1/projects/one", expect=403)
    http.post("/v1/projects", {"name": "three"}, expect=403)
    http.post("/v1/keys", {}, expect=403)
    http.get("/v1/keys", expect=403)
    http.delete(f"/v1/keys/{tenant.one.made['id']}", expect=403)


def test_an_administrator_cannot_become_or_remove_an_operator(stack, tenant):
    operator = Holder(stack, org=tenant.id, project="two", role="operator")
    http = tenant.admin.http
    http.post("/v1/keys", {"role": "operator"}, expect=403)
    http.post("/v1/orgs", {"name": "another"}, expect=403)
    http.delete(f"/v1/orgs/{tenant.name}", expect=403)
    http.delete(f"/v1/keys/{operator.made['id']}", expect=404)
    assert "operator" not in [key["role"] for key in http.get("/v1/keys").json["keys"]]
    http.delete("/v1/projects/two")
    assert "default" in names(operator, "orgs")


def test_the_last_operator_key_stays(stack):
    is_own = f"hash = sha256('{stack.key}')"
    stack.psql(f"DELETE FROM berth_api.api_keys WHERE role = 3 AND NOT {is_own}")
    ((own,),) = stack.psql(f"SELECT id FROM berth_api.api_keys WHERE {is_own}")
    refused = stack.http.delete(f"/v1/keys/{own}", expect=409)
    assert "last operator's key" in refused.error["message"]
    stack.http.get("/v1/orgs")


def test_a_lost_key_file_is_replaced_but_a_deleted_key_stays_deleted(stack):
    def restart_api():
        pid = stack.kill("api", wait=False)
        wait_until(lambda: stack.pid("api") != pid, "the api to be started again")
        probe = partial(stack.berth, "org", "ls", env={"BERTH_API_KEY": original.key}, check=False)
        wait_until(lambda: probe().code == 0, "the api to answer")

    original, file = stack.http, stack.home / "admin.key"
    try:
        file.unlink()
        restart_api()
        assert stack.key != original.key
        assert file.stat().st_mode & 0o777 == 0o600
        newest = stack.http.get("/v1/keys?page_size=1000").json["keys"][-1]
        assert newest["role"] == "operator"

        original.delete(f"/v1/keys/{newest['id']}")
        restart_api()
        stack.http.get("/v1/orgs", expect=401)
    finally:
        file.write_text(original.key + "\n")
        stack.wait_ready()


def test_an_administrator_whose_project_is_gone_must_name_another(tenant):
    tenant.admin.berth("project", "rm", "one")
    assert "BERTH_PROJECT" in tenant.admin.berth("ls", check=False).err
    assert tenant.admin.berth("ls", "--json", env={"BERTH_PROJECT": "two"}).json == []


@pytest.mark.parametrize(
    "body, status, cause",
    [
        ({}, 400, "name"),
        ({"name": "Upper"}, 400, "lower-case"),
        ({"name": "a'; DROP TABLE projects; --"}, 400, "lower-case"),
        ({"name": "a" * 64}, 400, "1 to 63"),
        ({"name": "one"}, 409, "already exists"),
        ({"name": "a", "ceiling": {"allow": ["a.*.test"]}}, 400, "a.*.test"),
        ({"name": "a", "ceiling": {"secrets": ["token"]}}, 400, "secrets"),
    ],
)
def test_a_bad_project_is_refused_with_its_cause(stranger, body, status, cause):
    assert cause in stranger.admin.http.post("/v1/projects", body, expect=status).error["message"]
    assert names(stranger.admin, "projects") == ["one", "two"]


def test_an_update_changes_only_what_it_sets_and_is_audited(tenant):
    http = tenant.admin.http
    http.patch("/v1/projects/two", {"ceiling": {"deny": ["a.test"]}})
    renamed = http.patch("/v1/projects/two", {"name": "three"}).json
    assert (renamed["id"], renamed["ceiling"]["deny"]) == (tenant.projects["two"], ["a.test"])
    assert http.patch("/v1/projects/three", {"ceiling": {}}).json["ceiling"]["deny"] == []
    http.patch("/v1/projects/three", {"name": "one"}, expect=409)

    records = http.get("/v1/audit", params={"log": "org"}).json["records"]
    updates = [record for record in records if record["action"] == "project.update"]
    assert [record["actor"] for record in updates] == [tenant.admin.made["id"]] * 3
    assert "a.test" in updates[0]["detail"]


def test_lists_are_paged(stranger):
    http = stranger.admin.http
    for kind, count in (("projects", 2), ("keys", 3)):
        seen, token = set(), ""
        for _ in range(count):
            page = http.get(f"/v1/{kind}", params={"page_size": 1, "page_token": token}).json
            seen |= {item["id"] for item in page[kind]}
            token = page["next_page_token"]
        assert (len(seen), token) == (count, "")
    assert "1000" in http.get("/v1/keys?page_size=1001", expect=400).error["message"]


def test_grpc_checks_the_same_keys(stack, tenant):
    tenancy = stack.grpc("api").TenancyService
    as_two = {"authorization": f"Bearer {tenant.two.key}"}
    assert [project.name for project in tenancy.ListProjects(metadata=as_two).projects] == ["two"]
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        tenancy.ListProjects(metadata={"authorization": ""})


def test_a_sandbox_is_its_projects_alone_and_holds_that_project(tenant):
    with Sandboxes(tenant.one) as sandboxes:
        sandbox = sandboxes.create()
        for path in ("", "/audit", "/audit:suggest", "/policy"):
            tenant.one.http.get(sandbox.path + path)
            tenant.two.http.get(sandbox.path + path, expect=404)
        tenant.admin.http.get(sandbox.path, headers={"Berth-Project": "two"}, expect=404)
        assert "still has sandboxes" in tenant.admin.berth("project", "rm", "one", check=False).err
        assert sandbox.state == "running"
