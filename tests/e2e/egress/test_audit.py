"""What a guest's traffic leaves in the audit log, and what a refusal says."""

import re

from egress.guest import BEARER, Guest, pinned
from egress.world import ECHO_PORT, OTHER, WEB
from support import wait_until


def test_a_refusal_names_the_host_and_a_rule_that_works(vm, world):
    url = "https://a.test/v2/it's?token=private"
    status, body = vm.allow("https://a.test/v1/*").fetch("-X", "PUT", url)
    assert (status, "a.test" in body, "private" in body) == (403, True, False)
    (rule,) = re.findall("--allow '([^']*)'$", body)
    assert vm.allow(rule).statuses("-X", "PUT", url, "https://a.test/v2/other") == [200, 403]

    body = vm.allow("a.test", deny=["PUT https://a.test"]).fetch("-X", "PUT", url)[1]
    assert 'the rule "PUT https://a.test" denies it' in body
    assert "--allow" not in body


def test_no_suggested_rule_is_wider_than_the_request(guest, world):
    tried = [
        ("DELETE", "/*"),
        ("DELETE", "/v2/%2A"),
        ("DELETE", "/v2/../x"),
        ("DELETE", "/" + "x" * 600),
        ("delete", "/x"),
        ("passthrough", "/x"),
        ("OPTIONS", "*"),
        ("DELETE", "/x"),
    ]
    guest.allow("GET https://a.test")
    for method, target in tried:
        status, body = guest.fetch(
            "--http2", "-X", method, "--request-target", target, "https://a.test"
        )
        assert (status, "--allow" in body) == (403, (method, target) == tried[-1]), target
    wait_until(lambda: len(guest.audit()) == len(tried), "the refusals to be recorded")
    vault = guest.stack.grpc("credential").CredentialService
    assert list(vault.ListRefusedRules(**guest.owner).allow) == ["DELETE https://a.test/x"]


def test_uses_refusals_and_changes_are_recorded_and_suggest_rules(stack, sandboxes, world, vault):
    value = vault.set("token", "--host", "a.test", *BEARER)
    given = "GET https://a.test/v1/*"
    vm = Guest(stack, sandboxes.create("--allow", given, "--secret", "token").id)

    def attempts():
        urls = ["https://a.test/v1/a?private", "https://a.test/v2/a?private", "http://b.test"]
        statuses = vm.statuses(*urls, *pinned("shared.test", WEB), "https://shared.test")
        return statuses, vm.is_greeted(OTHER)

    assert attempts() == ([200, 403, 0, 0], False)
    wait_until(lambda: vm.audit("--host", OTHER), "the last refusal to be recorded")
    fields = ("kind", "secret", "method", "host", "port", "path")
    records = vm.audit()
    assert {tuple(record[field] for field in fields) for record in records} == {
        ("change", "", "", "", 0, ""),
        ("use", "token", "GET", "a.test", 443, "/v1/a"),
        ("refusal", "", "GET", "a.test", 443, "/v2/a"),
        ("refusal", "", "", "b.test", 0, ""),
        ("refusal", "", "", "shared.test", 443, ""),
        ("refusal", "", "", OTHER, ECHO_PORT, ""),
    }
    assert len(vm.audit("--kind", "use", "--secret", "token")) == 1
    shown = stack.berth("audit", "--sandbox", vm).out + str(records)
    assert (value in shown, "private" in shown) == (False, False)

    suggested = stack.berth("audit", "--suggest", vm).out.splitlines()
    assert suggested == [f"{OTHER}:{ECHO_PORT}", "GET https://a.test/v2/a", "b.test", "shared.test"]
    stack.berth("policy", vm, "--add", *(word for rule in suggested for word in ("--allow", rule)))
    assert attempts() == ([200] * 4, True)
    assert "intact" in stack.berth("audit", "--verify").out


def test_concurrent_uses_each_get_a_record_before_they_leave(stack, guest, world, vault):
    vault.set("token", "--host", "a.test", *BEARER)

    def count():
        return len(stack.http.get(f"/v1/audit?sandbox_id={guest.id}&page_size=999").json["records"])

    world.routes["/count"] = lambda web: web.reply(b"%d" % count())
    guest.allow("a.test", secrets=["token"])
    assert guest.fetch("https://a.test/count") == (200, "1")
    guest.curl("-fZ", "https://a.test/[1-200]")
    assert len(world.requests) == 201
    assert count() == 201
    assert "intact" in stack.berth("audit", "--verify").out
