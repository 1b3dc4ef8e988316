"""Which secret a request gets, and in what form."""

import base64
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import run, wait_until
from vault.service import Guest, refusal


def bearer(value):
    return [("Authorization", b"Bearer " + value)]


def test_only_the_injection_socket_returns_secrets(guest):
    management, injection = guest.replica.clients
    assert "berth.v1.InjectionService" not in management.services()
    assert "berth.v1.CredentialService" not in injection.services()


def test_headers_basic_authentication_and_parameters(guest):
    guest.store(b"a b&c", name="header", header="X-Key: k={};v=1")
    guest.store(b"a b&c", name="basic", basic="git")
    guest.store(b"a b&c", name="query", query="key")
    pair = base64.b64encode(b"git:a b&c")
    (verdict,) = guest.ask({}, secrets=["header", "basic", "query"])
    assert [(i.place, i.name, i.value, list(i.masks)) for i in verdict.injections] == [
        (1, "Authorization", b"Basic " + pair, [b"a b&c", pair]),
        (1, "X-Key", b"k=a b&c;v=1", [b"a b&c"]),
        (2, "key", b"a%20b%26c", [b"a b&c", b"a%20b%26c"]),
    ]


def test_a_composed_secret_s_new_value_is_checked(guest):
    guest.store(b"plain", owner=guest.owner, sandbox_id=guest.owner["sandbox_id"], composed=True)
    with refusal("INVALID_ARGUMENT", "closing brace"):
        guest.replica.calls.StoreSecret(
            owner=guest.owner,
            caller={"key_id": "key1"},
            secret={"name": "token", "value": b"${secret:other"},
        )
    assert guest.sent() == bearer(b"plain")


def test_one_header_carries_one_secret(guest):
    guest.store(b"second", name="b", header="authorization: {}")
    guest.store(b"first", name="a")
    assert guest.sent(secrets=["b", "a"]) == bearer(b"first")
    assert [record.secret for record in guest.records(kind="KIND_USE")] == ["a"]


@pytest.mark.parametrize(
    "asked, is_sent",
    [
        ({}, True),
        ({"host": "API.TEST."}, True),
        ({"host": "a.wild.test", "port": 8443}, True),
        ({"method": "POST", "path": "/user?page=2"}, True),
        ({"host": "xapi.test"}, False),
        ({"host": "api.test.other.test"}, False),
        ({"host": "wild.test", "port": 8443}, False),
        ({"port": 80}, False),
        ({"port": 0}, False),
        ({"port": 65536 + 443}, False),
        ({"method": "DELETE"}, False),
        ({"method": ""}, False),
        ({"path": "/v2/a"}, False),
        ({"path": "/users"}, False),
    ],
    ids=str,
)
def test_a_secret_goes_only_where_it_is_bound(guest, asked, is_sent):
    hosts = ["api.test", "*.wild.test:8443"]
    guest.store(hosts=hosts, methods=["GET", "POST"], paths=["/v1/*", "/user"])
    assert guest.sent(**{"path": "/v1/a"} | asked) == (bearer(b"value") if is_sent else [])


def test_ambiguous_paths_and_trace_are_refused(guest):
    guest.store(paths=["/v1/*"])
    verdicts = guest.ask(
        {"path": "/v1/%2e%2e/admin"}, {"path": "/v1/a", "method": "TRACE"}, {"path": "/v1/a"}
    )
    assert [(v.status, len(v.injections)) for v in verdicts] == [(400, 0), (405, 0), (0, 1)]
    assert len(guest.records(kind="KIND_REFUSAL", secret="token")) == 2


def test_a_secret_needs_a_grant_and_stays_in_its_scope(guest):
    guest.store()
    guest.store(name="own", owner=guest.owner, query="own")
    assert guest.sent(secrets=[]) == []
    assert guest.sent(secrets=["other,token"]) == []
    assert guest.sibling().sent(secrets=["token", "own"]) == bearer(b"value")
    assert Guest(guest.replica, **guest.org).sent() == []


def test_the_nearest_secret_wins_and_each_revocation_is_immediate(vault, guest):
    scopes = {b"sandbox": guest.owner, b"project": guest.project, b"org": guest.org}
    for value, owner in scopes.items():
        guest.store(value, owner=owner)
    assert Guest(guest.replica, **guest.org).sent() == bearer(b"org")
    for value, owner in scopes.items():
        assert guest.sent() == bearer(value)
        vault.replicas[1].calls.RemoveSecret(owner=owner, name="token")
    assert guest.sent() == []


def test_a_new_value_keeps_the_binding_and_drops_the_old_key(vault, guest):
    guest.store(b"old", paths=["/v1/*"])
    secret = {"name": "token", "value": b"new"}
    stored = guest.replica.calls.StoreSecret(owner=guest.project, secret=secret)
    assert (stored.version, stored.paths) == (2, ["/v1/*"])
    assert guest.sent(path="/v1/a") == bearer(b"new")
    assert vault.sql(f"SELECT count(*) FROM data_keys WHERE owner_id = '{guest.log_id}'").out == "1"
    with refusal("INVALID_ARGUMENT", "value is empty"):
        guest.store(b"", hosts=["other.test"])


def test_an_expired_secret_is_refused_and_hides_a_farther_one(guest):
    guest.store(b"farther", owner=guest.org)
    guest.store(expires_in_ms=3_600_000)
    assert guest.sent() == bearer(b"value")
    guest.store(expires_in_ms=1)
    wait_until(lambda: guest.ask({})[0].status, "the secret to expire")
    (verdict,) = guest.ask({})
    assert (verdict.status, len(verdict.injections)) == (403, 0)
    assert "token expired at" in verdict.reason
    assert guest.sent(host="other.test") == []


def test_a_rate_holds_across_sandboxes_replicas_and_versions(vault, guest):
    guest.store(rate="10/d")
    guests = [guest.sibling(replica) for replica in vault.replicas * 4]
    with ThreadPoolExecutor(len(guests)) as pool:
        verdicts = [v for batch in pool.map(lambda g: g.ask({}, {}, {}), guests) for v in batch]
    assert sorted((v.status, len(v.injections)) for v in verdicts) == (
        [(0, 1)] * 10 + [(429, 0)] * 14
    )
    assert all(8000 < v.retry_after_seconds <= 8640 for v in verdicts if v.status)
    assert len(guest.records(kind="KIND_USE")) == 10
    guest.store(b"new", rate="10/d")
    assert guest.ask({})[0].status == 429


def test_a_rate_refills(guest):
    guest.store(rate="2/s")
    verdicts = guest.ask({}, {}, {})
    assert [(v.status, v.retry_after_seconds) for v in verdicts] == [(0, 0), (0, 0), (429, 1)]
    wait_until(lambda: guest.ask({})[0].status == 0, "another token")


def test_a_fork_inherits_its_parents_secrets_and_shares_their_rate(guest):
    child = guest.sibling()
    guest.store(owner=guest.owner, rate="2/d")
    for _ in range(2):
        guest.replica.calls.InheritSecrets(
            parent=guest.owner, child_sandbox_id=child.owner["sandbox_id"]
        )
    assert guest.sent() == bearer(b"value")
    guest.replica.calls.ForgetSandbox(guest.owner)
    assert guest.sent() == []
    assert [verdict.status for verdict in child.ask({}, {})] == [0, 429]


def test_grants_give_rules_and_placeholders(guest):
    guest.store(hosts=["a.test", "b.test:8443"], methods=["GET", "PUT"], paths=["/x/*"], env="KEY")
    reply = guest.replica.calls.ResolveGrants(sandbox=guest.owner, secrets=["token", "absent"])
    (grant,) = reply.grants
    assert grant.rules == ["GET,PUT https://a.test/x/*", "GET,PUT https://b.test:8443/x/*"]
    assert (grant.env, grant.placeholder) == ("KEY", "berth-placeholder-token")
    assert reply.unknown == ["absent"]


def test_secrets_are_listed_in_pages(guest):
    for name, owner in [("b", guest.org), ("a", guest.owner), ("a", guest.project)]:
        guest.store(name=name, owner=owner)
    guest.store(name="hidden", owner=guest.sibling().owner)
    first = guest.replica.calls.DescribeSecrets(owner=guest.owner, page_size=2)
    last = guest.replica.calls.DescribeSecrets(owner=guest.owner, page_token=first.next_page_token)
    listed = [(secret.name, secret.scope) for secret in [*first.secrets, *last.secrets]]
    assert listed == [("a", 2), ("a", 3), ("b", 1)]
    assert last.next_page_token == ""


def test_a_binding_that_was_edited_in_the_database_gets_nothing(vault, guest):
    guest.store()
    vault.sql(
        "UPDATE secrets SET description = decode(replace(encode(description, 'escape'),"
        f" 'api.test', 'bad.test'), 'escape') WHERE project_id = '{guest.log_id}'"
    )
    with refusal("DATA_LOSS", "is damaged"):
        guest.sent(host="bad.test")


def test_no_record_no_injection(guest):
    guest.store()
    with guest.replica.fault("credential.audit"), refusal("[A-Z_]+", "write the audit log"):
        guest.sent()
    with guest.replica.fault("credential.audit"), refusal("[A-Z_]+", "write the audit log"):
        guest.store(b"unrecorded")
    assert guest.sent() == bearer(b"value")
    assert guest.verify().records == 2


def test_it_fails_closed_without_its_database_and_recovers(postgres, guest):
    guest.store()
    postgres.stop()
    try:
        with refusal("UNAVAILABLE", "the database is unavailable"):
            guest.sent()
    finally:
        postgres.start()
    assert guest.sent() == bearer(b"value")
    assert guest.verify().records == 2


def test_a_used_value_is_in_no_dump_log_or_reply(vault, guest):
    canary = f"canary-{secrets.token_hex(12)}"
    replies = [guest.store(canary.encode(), basic="git")]
    assert guest.sent(path=f"/a?key={canary}")
    replies += [guest.replica.calls.DescribeSecrets(owner=guest.owner), *guest.records()]
    text = run("pg_dump", vault.url).out + vault.logs() + str(replies)
    assert guest.owner["sandbox_id"] in text
    basic = base64.b64encode(f"git:{canary}".encode()).decode()
    for form in (canary, canary.encode().hex(), basic):
        assert form not in text
