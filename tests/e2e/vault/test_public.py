"""Secrets and the audit log as users meet them: by CLI and HTTP, on a whole stack."""

import json
import secrets

import pytest

from support import Sandboxes, wait_until
from tenancy.tenants import Tenant

BOUND = ("--host", "api.test", "--header", "Authorization: Bearer {}")


@pytest.fixture
def tenant(stack):
    with Tenant(stack) as made:
        yield made


def set_secret(client, *flags, name="token", value="value", **options):
    return client.berth("secret", "set", name, *flags, input=value, **options)


def audit(client, *flags):
    return [json.loads(line) for line in client.berth("audit", "--json", *flags).out.splitlines()]


def test_a_secret_is_set_shown_replaced_and_removed(stack, tenant):
    user, canary = tenant.one, f"canary-{secrets.token_hex(12)}"
    limits = ("--rate", "10/s", "--method", "GET", "--path", "/v1/*", "--expires", "1h")
    assert set_secret(user, *BOUND, *limits, value=canary + "\n").out == "token"
    set_secret(user, value=canary + "\r\n")

    (listed,) = user.berth("secret", "ls", "--json").json
    assert (listed["version"], listed["rate"], listed["paths"]) == (2, "10/s", ["/v1/*"])
    assert listed["expires_at"] > listed["updated_at"]
    shown = user.berth("secret", "ls").out + user.berth("secret", "show", "token").out
    assert "Authorization: Bearer {}" in shown

    kept = stack.pg_dump().decode() + stack.log("api") + stack.log("credential")
    assert canary not in shown + str(listed) + kept
    assert canary.encode().hex() not in kept

    user.berth("secret", "rm", "token")
    assert 'no secret "token"' in user.berth("secret", "rm", "token", check=False).err
    assert [(record["action"], record["actor"]) for record in audit(user)] == [
        (action, user.made["id"]) for action in ("secret.set", "secret.set", "secret.delete")
    ]


def test_a_bad_secret_is_refused_with_its_cause(tenant):
    for flags, value, cause in [
        (BOUND, "\n", "empty"),
        (BOUND, "two\nlines", "newline"),
        (BOUND, "x" * 100_000, "longer than 8192"),
        (BOUND[:2], "value", "exactly one of header"),
        ((), "value", "at least one host"),
        ((*BOUND, "--rate", "fast"), "value", "10/s"),
        ((*BOUND, "--scope", "sandbox"), "value", "sandbox_id"),
        ((*BOUND, "--sandbox", "absent"), "value", 'no sandbox "absent"'),
    ]:
        refused = set_secret(tenant.one, *flags, value=value, check=False)
        assert refused.code != 0
        assert cause in refused.err
    assert tenant.one.berth("secret", "ls", "--json").json == []
    assert "absent" in tenant.one.berth("create", "--secret", "absent", check=False).err


def test_projects_share_only_their_organisations_secrets(tenant):
    set_secret(tenant.one, *BOUND, name="private")
    set_secret(tenant.admin, *BOUND, "--scope", "org", name="shared")
    http = tenant.two.http
    assert [secret["name"] for secret in http.get("/v1/secrets").json["secrets"]] == ["shared"]
    http.get("/v1/secrets/private", expect=404)
    http.delete("/v1/secrets/private", expect=404)
    assert audit(tenant.two) == []

    http.post("/v1/secrets", {"name": "shared", "scope": "org", "value": "mine"}, expect=403)
    http.delete("/v1/secrets/shared?scope=org", expect=403)
    http.get("/v1/audit?log=org", expect=403)
    http.post("/v1/secrets:rotate-authority", {}, expect=403)
    tenant.admin.http.get("/v1/audit?log=system", expect=403)
    tenant.admin.http.post("/v1/secrets:rotate-master-key", {}, expect=403)


def test_verify_names_the_record_that_was_altered(stack, tenant):
    for _ in range(3):
        set_secret(tenant.one, *BOUND)
    assert "intact up to record 3" in tenant.one.berth("audit", "--verify").out
    assert len(audit(tenant.one, "--since", "1h", "--kind", "change", "--secret", "token")) == 3
    assert audit(tenant.one, "--until", "1h") == []
    stack.psql(
        "SET session_replication_role = replica; UPDATE berth_credential.audit_records"
        f" SET actor = 'someone' WHERE log_id = '{tenant.projects['one']}' AND sequence = 2"
    )
    failed = tenant.one.berth("audit", "--verify", check=False)
    assert failed.code != 0
    assert "record 2 was altered" in failed.err


def test_a_running_guest_follows_grants_and_rotations(stack, tenant):
    user = tenant.one
    set_secret(user, *BOUND, "--env", "API_KEY")
    with Sandboxes(user) as sandboxes:
        sandbox = sandboxes.create("--secret", "token")
        assert sandbox.sh("echo $API_KEY") == "berth-placeholder-token"

        set_secret(user, *BOUND, "--env", "OWN_KEY", "--sandbox", sandbox.id)
        assert sandbox.sh("echo $API_KEY,$OWN_KEY") == ",berth-placeholder-token"
        child = sandboxes.adopt(user.berth("fork", sandbox.id).out)
        assert child.sh("echo $OWN_KEY") == "berth-placeholder-token"

        assert stack.berth("secret", "rotate-master-key", "--json").json["rewrapped_keys"] > 0
        authority = tenant.admin.berth("secret", "rotate-ca", "--json").json["certificate"]
        assert authority.strip() in sandbox.sh("cat /etc/ssl/certs/ca-certificates.crt")

        user.berth("policy", sandbox.id, "--deny", "api.test")
        assert "api.test" in audit(user, "--sandbox", sandbox.id)[-1]["detail"]
    wait_until(
        lambda: len(user.berth("secret", "ls", "--json").json) == 1,
        "the deleted sandboxes' own secrets to go",
    )
    assert audit(user, "--sandbox", child.id)[0]["action"] == "secret.inherit"


def test_a_repeated_call_records_no_policy(tenant):
    def thrice(method, path, host):
        once = {"Idempotency-Key": host}
        return [
            user.http.request(method, path, {"allow": [host]}, headers=once | more)
            for more in ({}, {}, {"Prefer": "respond-async"})
        ][0]

    user = tenant.one
    with Sandboxes(user) as sandboxes:
        sandbox = sandboxes.adopt(thrice("POST", "/v1/sandboxes", "first.test").json["id"])
        thrice("PUT", f"{sandbox.path}/policy", "second.test")
    records = [record for record in audit(user) if ".test" in record["detail"]]
    assert [record["sandbox_id"] for record in records] == [sandbox.id] * 2


def test_a_policy_that_outlives_its_api_is_recorded_by_the_retry(stack, tenant):
    with Sandboxes(tenant.one) as sandboxes:
        sandbox = sandboxes.create()
        with stack.fault("api.policy.journalled", "kill") as fault:
            tenant.one.berth("policy", sandbox, "--allow", "late.test")
            assert fault.reached
    assert sum("late.test" in record["detail"] for record in audit(tenant.one)) == 1


def test_the_largest_policy_is_recorded_whole(tenant):
    rules = [f"GET https://a.test/{number:0490}" for number in range(1024)]
    policy = {"allow": rules[:-1], "deny": rules[-1:]}
    with Sandboxes(tenant.one) as sandboxes:
        tenant.one.http.put(f"{sandboxes.create().path}/policy", policy)
    recorded = json.loads(audit(tenant.one)[-1]["detail"])
    assert {key: recorded[key] for key in policy} == policy


def test_an_authority_that_missed_a_guest_is_reported_and_sent_again(stack, tenant):
    def trusted():
        return sandbox.sh("cat /usr/local/share/ca-certificates/berth.crt")

    with Sandboxes(tenant.one) as sandboxes:
        sandbox = sandboxes.create()
        leaked = trusted()
        with stack.fault("VmService.Configure.before"):
            failed = tenant.admin.berth("secret", "rotate-ca", "--immediate", check=False)
        assert failed.code != 0
        assert f"has yet to reach the guest of sandbox {sandbox.id}" in failed.err
        wait_until(lambda: leaked not in trusted(), "the guest to drop the old authority")
        assert "BEGIN CERTIFICATE" in trusted()
        tenant.admin.berth("secret", "rotate-ca")
