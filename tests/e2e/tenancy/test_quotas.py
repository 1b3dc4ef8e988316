"""Quotas and rate limits, through two api replicas."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from ports.visitor import Site, trust
from support import BIN, Sandboxes, wait_until
from support.grpc_client import Grpc
from support.http_client import Http
from support.stack import free_port
from tenancy.tenants import Tenant

MIB = 1 << 20


@pytest.fixture(scope="module")
def replica(stack):
    """The URL of a second api on the same database and node."""
    entries = Path(f"/proc/{stack.pid('api')}/environ").read_text().split("\0")
    address = f"127.0.0.1:{free_port()}"
    env = dict(entry.split("=", 1) for entry in entries if entry) | {
        "BERTH_LISTEN": address,
        "BERTH_API_GRPC": f"unix://{stack.run_dir}/api/replica.sock",
    }
    with (
        (stack.home / "logs/replica.log").open("w") as log,
        subprocess.Popen([BIN / "berth-api"], env=env, stdout=log, stderr=log) as process,
    ):
        try:
            check = [BIN / "berth-api", "--check"]
            wait_until(lambda: stack.run(*check, env=env, check=False).code == 0, "the replica")
            yield f"http://{address}"
        finally:
            process.terminate()


@pytest.fixture
def tenant(stack):
    with Tenant(stack) as made:
        yield made


def limit(tenant, *flags):
    tenant.admin.berth("project", "set", "one", *flags)


def usage(tenant):
    return tenant.one.http.get("/v1/projects/one").json["usage"]


def refusal(client, path, body=None):
    response = client.http.post(path, body or {}, expect=429)
    assert response.error["code"] == "resource_exhausted"
    assert int(response.headers["Retry-After"]) > 0
    return response.error["message"]


def test_each_flag_changes_its_own_limit(tenant):
    def quota():
        shown = tenant.admin.berth("project", "show", "one", "--json").json.get("quota", {})
        return {name: value for name, value in shown.items() if value != ""}

    assert quota() == {}
    limit(tenant, "--max-sandboxes", "0", "--max-memory", "2G", "--rate", "100/s")
    limit(tenant, "--max-cpus", "4", "--max-memory", "None", "--allow", "example.test")
    limit(tenant, "--name", "one")
    assert quota() == {"sandboxes": 0, "cpus": 4, "call_rate": "100/s"}
    tenant.admin.http.patch("/v1/projects/one", {"quota": {}})
    assert quota() == {}
    made = tenant.admin.berth("project", "create", "three", "--max-running", "2", "--json").json
    assert made["quota"]["running"] == 2


@pytest.mark.parametrize(
    ("flag", "value", "named"),
    [
        ("--max-sandboxes", "-1", "--max-sandboxes"),
        ("--max-cpus", "many", "--max-cpus"),
        ("--max-memory", "512", "memory_bytes"),
        ("--max-storage", "2000000T", "storage_bytes"),
        ("--rate", "0/s", "call_rate"),
        ("--create-rate", "5/week", "create_rate"),
    ],
)
def test_a_bad_limit_is_named(stack, flag, value, named):
    result = stack.berth("project", "set", "default", f"{flag}={value}", check=False)
    assert result.code != 0 and named in result.err
    assert "quota" not in stack.http.get("/v1/projects/default").json


def test_nobody_can_raise_the_quota_that_is_set_over_them(stack, tenant):
    stack.berth("org", "set", tenant.name, "--max-sandboxes", "1")
    tenant.admin.http.patch(f"/v1/orgs/{tenant.id}", {"quota": {}}, expect=403)
    tenant.one.http.patch("/v1/projects/one", {"quota": {}}, expect=403)
    with Sandboxes(tenant.one) as sandboxes:
        sandboxes.create()
        message = refusal(tenant.two, "/v1/sandboxes")
        assert f'the organisation "{tenant.name}" has a quota of 1 sandboxes' in message
        assert tenant.admin.http.get(f"/v1/orgs/{tenant.id}").json["usage"]["sandboxes"] == 1
        assert "usage" not in tenant.two.http.get(f"/v1/orgs/{tenant.id}").json


def test_racing_replicas_admit_exactly_the_quota(stack, tenant, replica):
    limit(tenant, "--max-sandboxes", "2")

    def create(url):
        return Http(url, tenant.one.key).post("/v1/sandboxes", {}, expect=None)

    with Sandboxes(tenant.one) as sandboxes, ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(create, [stack.url, replica] * 6))
        made = [sandboxes.adopt(each.json["id"]) for each in responses if each.status < 300]
        assert len(made) == 2
        assert [each.status for each in responses].count(429) == 10

        made[0].delete()
        refusal(tenant.one, f"{made[1].path}:fork", {"count": 2})
        assert usage(tenant)["sandboxes"] == 1
        assert sandboxes.create().sh("echo room") == "room"


def test_a_suspended_sandbox_gives_its_share_back_and_needs_it_to_wake(tenant):
    limit(tenant, "--max-running", "1")
    with Sandboxes(tenant.one) as sandboxes:
        first = sandboxes.create()
        first.sh("echo kept > /dev/shm/note")
        size = first.show()
        assert usage(tenant) == {
            "sandboxes": 1,
            "running": 1,
            "cpus": size["cpus"],
            "memory_bytes": size["memory_bytes"],
            "storage_bytes": size["disk_bytes"],
        }
        tenant.one.berth("pause", first)
        assert "1 running sandboxes" in refusal(tenant.one, "/v1/sandboxes")
        tenant.one.berth("suspend", first)
        second = sandboxes.create()

        for flag, value, named in [
            ("--max-cpus", size["cpus"], "vCPUs"),
            ("--max-memory", size["memory_bytes"], "MiB of memory"),
        ]:
            limit(tenant, "--max-running", "none", "--max-cpus", "none", flag, value)
            assert named in refusal(tenant.one, f"{first.path}:wake")
            assert named in refusal(tenant.one, f"{first.path}/commands", {"argv": ["true"]})
        assert first.state == "suspended"
        second.delete()
        assert first.sh("cat /dev/shm/note") == "kept"


def test_storage_adds_up_disks_volumes_and_checkpoints(tenant):
    with Sandboxes(tenant.one) as sandboxes:
        sandbox = sandboxes.create()
        disk = sandbox.show()["disk_bytes"]
        limit(tenant, "--max-storage", disk + 16 * MIB)
        assert "MiB of storage" in refusal(tenant.one, "/v1/sandboxes")
        tenant.one.berth("volume", "create", "data", "--size", "16M")
        try:
            refusal(tenant.one, "/v1/volumes/data:grow", {"size_bytes": "32M"})
            refusal(tenant.one, "/v1/volumes", {"name": "copy", "source": "data"})
            refusal(tenant.one, f"{sandbox.path}:checkpoint")
            assert usage(tenant)["storage_bytes"] == disk + 16 * MIB
            assert sandbox.sh("echo unharmed") == "unharmed"
        finally:
            tenant.one.berth("volume", "rm", "data")


def test_a_call_rate_is_shared_by_replicas_and_by_grpc(stack, tenant, replica):
    limit(tenant, "--rate", "4/d")
    clients = [Http(url, tenant.one.key) for url in (stack.url, replica)]
    responses = [client.get("/v1/sandboxes", expect=None) for client in clients * 3]
    assert [response.status for response in responses] == [200] * 4 + [429] * 2
    assert 21000 < int(responses[-1].headers["Retry-After"]) <= 21600
    assert "call rate of 4/d" in tenant.one.berth("ls", check=False).err

    client = Grpc(stack.exports()["BERTH_API_GRPC"], tenant.one.key)
    with pytest.raises(grpc.RpcError) as refused:
        client.SandboxService.ListSandboxes()
    client.close()
    assert refused.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert 21000 < int(dict(refused.value.trailing_metadata())["retry-after"]) <= 21600

    tenant.two.http.get("/v1/sandboxes")
    limit(tenant, "--rate", "none")
    tenant.one.http.get("/v1/sandboxes")


def test_a_port_s_visitors_use_none_of_the_call_rate(stack, tenant):
    def visit():
        host = {"Host": f"8000-{sandbox.id}.{domain}"}
        return stack.http.with_key(None).get("/", headers=host, expect=None)

    domain = stack.exports()["E2B_DOMAIN"]
    with Sandboxes(tenant.one) as sandboxes:
        sandbox = sandboxes.create()
        tenant.one.http.put(f"{sandbox.path}/ports/8000", {"public": True})
        limit(tenant, "--rate", "2/d")
        for status in (200, 200, 429):
            # With no server there, this is the guest's own answer.
            assert "port is not open" in visit().json["message"]
            tenant.one.http.get(sandbox.path, expect=status)
        assert "port is not open" in visit().json["message"]
        assert (
            "call rate"
            in tenant.one.http.get(
                f"{sandbox.path}/ports/8000:connect",
                headers={"Connection": "Upgrade", "Upgrade": "berth-tcp"},
                expect=429,
            ).error["message"]
        )


def test_the_last_call_that_the_rate_allows_can_be_asynchronous(tenant):
    with Sandboxes(tenant.one) as sandboxes:
        limit(tenant, "--rate", "1/d")
        begun = tenant.one.http.post("/v1/sandboxes", {}, headers={"Prefer": "respond-async"})
        sandboxes.adopt(begun.json["sandbox_id"])
        limit(tenant, "--rate", "none")
    assert begun.status == 202


def test_a_port_and_a_connect_call_say_how_long_to_wait(stack, tenant):
    exports = stack.exports()
    with Sandboxes(tenant.one) as sandboxes:
        sandbox = sandboxes.create()
        url = f"https://8000-{sandbox.id}.{exports['E2B_DOMAIN']}"
        site = Site(url, trust(exports["SSL_CERT_FILE"]), tenant.one.key)
        token = tenant.one.http.get(f"/sandboxes/{sandbox.id}").json["envdAccessToken"]

        def connect_call(**options):
            headers = {"X-Access-Token": token}
            http = tenant.one.http.with_key(None)
            return http.post("/process.Process/List", {}, headers=headers, **options)

        limit(tenant, "--rate", "2/d")
        assert "port is not open" in site.get("/", expect=502).json["message"]
        connect_call()
        refusals = site.get("/", expect=429), connect_call(expect=429)
        assert refusals[1].json["code"] == "resource_exhausted"
        for refused in refusals:
            assert 42000 < int(refused.headers["Retry-After"]) <= 43200


def test_a_pause_that_meets_the_rate_does_not_blame_the_guest(tenant):
    with Sandboxes(tenant.one) as sandboxes:
        path, body = f"/sandboxes/{sandboxes.create().id}/pause", {"requireHealthyGuest": True}
        limit(tenant, "--rate", "1/d")  # enough to find the sandbox, but not to ask its guest
        refused = tenant.one.http.post(path, body, expect=429)
        assert 85000 < int(refused.headers["Retry-After"]) <= 86400
        limit(tenant, "--rate", "none")
        tenant.one.http.post(path, body)


def test_a_spent_call_rate_does_not_keep_tokens_from_being_revoked(tenant):
    with Sandboxes(tenant.one) as sandboxes:
        sandbox, http = sandboxes.create(), tenant.one.http
        holder = http.with_key(http.get(f"/sandboxes/{sandbox.id}").json["envdAccessToken"])
        limit(tenant, "--rate", "1/d")
        holder.get(f"{sandbox.path}/processes")
        http.get(sandbox.path, expect=429)
        http.delete(f"{sandbox.path}/tokens")
        holder.get(f"{sandbox.path}/processes", expect=401)


RULES = {"a.test": [{"transform": {"headers": {"Key": "value"}}}]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/sandboxes", {"templateID": "base", "network": {"rules": RULES}}),
        ("/sandboxes/{}/fork", {"count": 2}),
        ("/volumes", {"name": "half"}),
    ],
    ids=["create", "fork", "volume"],
)
def test_an_e2b_call_that_meets_the_rate_half_way_leaves_nothing(tenant, path, body):
    http = tenant.one.http
    with Sandboxes(tenant.one) as sandboxes:
        before = [sandboxes.create().id] if "fork" in path else []
        limit(tenant, "--rate", "1/d")
        http.post(path.format(*before), body, expect=429)
        limit(tenant, "--rate", "none")
        assert [each["id"] for each in http.get("/v1/sandboxes").json["sandboxes"]] == before
        assert http.get("/v1/volumes").json["volumes"] == []


def test_the_cli_waits_out_a_short_refusal(tenant):
    limit(tenant, "--rate", "1/s")
    assert tenant.one.berth("run", "--", "echo", "patient").out == "patient"
    assert tenant.one.berth("ls", "--json").json == []


def test_a_create_rate_counts_only_what_was_made(stack, tenant):
    stack.http.patch(f"/v1/orgs/{tenant.id}", {"quota": {"create_rate": "1/h"}})
    limit(tenant, "--max-sandboxes", "0")
    refusal(tenant.one, "/v1/sandboxes")
    with Sandboxes(tenant.two) as sandboxes:
        once = {"Idempotency-Key": "once"}
        first, again = (tenant.two.http.post("/v1/sandboxes", {}, headers=once) for _ in "12")
        assert sandboxes.adopt(first.json["id"]).id == again.json["id"]
        response = tenant.two.http.post("/v1/sandboxes", {}, expect=429)
        assert 3000 < int(response.headers["Retry-After"]) <= 3600
        assert "create rate of 1/h" in response.error["message"]
