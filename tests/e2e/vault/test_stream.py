"""A stream keeps secrets open between batches, and yet must never use one that has changed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from vault.service import Guest, refusal


def values(verdicts):
    return [injection.value for verdict in verdicts for injection in verdict.injections]


@pytest.mark.parametrize("scope", ["org", "project", "owner"])
def test_the_next_batch_sees_a_change_made_through_another_replica(vault, guest, scope):
    elsewhere, owner = Guest(vault.replicas[1], **guest.owner), getattr(guest, scope)
    with guest.stream() as ask:
        assert values(ask({})) == []
        for number in range(10):
            elsewhere.store(b"%d" % number, owner=owner)
            for _ in range(3):
                assert values(ask({}, {})) == [b"Bearer %d" % number] * 2
        elsewhere.replica.calls.RemoveSecret(owner=owner, name="token")
        assert values(ask({})) == []
    versions = [record.secret_version for record in guest.records(kind="KIND_USE")]
    assert versions == [version for version in range(1, 11) for _ in range(6)]
    assert guest.verify().records >= 60


def test_a_nearer_secret_and_a_wider_binding_hold_at_once(guest):
    guest.store(b"far", owner=guest.org)
    with guest.stream() as ask:
        assert values(ask({})) == values(ask({})) == [b"Bearer far"]
        guest.store(b"near", owner=guest.owner)
        assert values(ask({})) == values(ask({})) == [b"Bearer near"]
        assert values(ask({"host": "other.test"})) == []
        guest.store(b"near", owner=guest.owner, hosts=["other.test"])
        assert values(ask({"host": "other.test"})) == [b"Bearer near"]


def test_refusals_and_rates_are_counted_once(guest):
    guest.store()
    with guest.stream() as ask:
        ask({})
        assert [verdict.status for verdict in ask({}, {"method": "TRACE"})] == [0, 405]
        guest.store(rate="3/h")
        assert [ask({})[0].status for _ in range(4)] == [0, 0, 0, 429]
    assert len(guest.records(kind="KIND_USE")) == 5
    assert len(guest.records(kind="KIND_REFUSAL")) == 2


def test_changes_elsewhere_lose_and_repeat_no_record(vault, guest):
    def use(sibling):
        with sibling.stream() as ask:
            for _ in range(30):
                assert values(ask({}, {}, {})) == [b"Bearer value"] * 3

    guest.store()
    stranger = Guest(guest.replica)
    with ThreadPoolExecutor(8) as pool:
        users = [pool.submit(use, guest.sibling(replica)) for replica in vault.replicas * 4]
        for _ in range(30):
            stranger.store()
        for user in users:
            user.result()
    assert guest.verify().records == 1 + len(users) * 30 * 3


def test_no_record_no_injection(own_vault):
    guest = Guest(own_vault.start())
    guest.store()
    with guest.stream() as ask:
        ask({})
        own_vault.sql("ALTER TABLE audit_records ADD CHECK (sequence < 3)")
        with refusal("INTERNAL", "write the audit log"):
            ask({})


def test_a_stream_is_about_one_sandbox(guest):
    guest.store()
    with guest.stream() as ask:
        ask({})
        with refusal("INVALID_ARGUMENT", "only the first message"):
            ask({}, sandbox=guest.sibling().owner)


def test_a_batch_that_would_swell_the_log_is_refused_whole(guest):
    names = [f"s{number}" for number in range(32)]
    for name in names:
        guest.store(name=name, header=f"X-{name}: {{}}")
    request = {"path": "/" + "a" * (32 << 10)}
    with refusal("INVALID_ARGUMENT", "over 64 MiB of paths"):
        guest.ask(*[request] * 64, secrets=names)
    assert not guest.records(kind="KIND_USE")
    assert len(guest.ask(request, secrets=names)[0].injections) == len(names)
