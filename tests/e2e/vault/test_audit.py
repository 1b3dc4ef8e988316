"""The audit log: what it holds, and that it cannot be changed unnoticed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from vault.service import Guest, refusal


def test_uses_refusals_and_changes_are_recorded(guest):
    guest.store()
    guest.sent(method="POST", path="/v1/a?private=1")
    guest.refuse("other.test")
    guest.replica.calls.RemoveSecret(owner=guest.project, name="token", caller={"key_id": "key2"})
    stored, used, refused, removed = records = guest.records()

    assert [record.sequence for record in records] == [1, 2, 3, 4]
    assert (stored.action, stored.actor, stored.secret) == ("secret.set", "key1", "token")
    assert (used.method, used.host, used.port, used.path) == ("POST", "api.test", 443, "/v1/a")
    assert (used.sandbox_id, used.secret_version) == (guest.owner["sandbox_id"], 1)
    assert (refused.detail, refused.rule) == ("no rule", "other.test")
    assert (removed.action, removed.actor) == ("secret.delete", "key2")
    assert guest.verify().hash == removed.hash
    assert Guest(guest.replica).records() == []


def test_filters_and_pages(guest):
    def found(**filter):
        return [record.sequence for record in guest.records(**filter)]

    guest.store()
    guest.sent()
    guest.sibling().sent()
    guest.refuse("other.test")
    assert found(kind="KIND_USE") == [2, 3]
    assert found(sandbox_id=guest.owner["sandbox_id"]) == [2, 4]
    assert found(secret="token") == [1, 2, 3]
    assert found(host="OTHER.test") == [4]
    assert found(since="2020-01-01T00:00:00Z", until="2200-01-01T00:00:00+02:00") == [1, 2, 3, 4]
    assert found(since="2200-01-01T00:00:00Z") == found(until=guest.records()[0].time) == []

    page = guest.replica.calls.ReadAudit(log_id=guest.log_id, filter={"page_size": 3})
    assert found(page_token=page.next_page_token) == [4]
    for bad, text in [({"since": "today"}, "since"), ({"page_token": "x"}, "page_token")]:
        with refusal("INVALID_ARGUMENT", text):
            found(**bad)


@pytest.mark.parametrize("page_size", [1, 7, 1000])
def test_records_that_share_rows_read_back_one_by_one(vault, guest, page_size):
    guest.store()
    asked = [(("GET", "PUT")[n % 2], f"/{n}" + "x" * (n % 40 == 7) * 1000) for n in range(120)]
    guest.ask(*({"method": method, "path": path} for method, path in asked))
    rows = vault.sql(f"SELECT count(*) FROM audit_records WHERE log_id = '{guest.log_id}'")
    assert 2 < int(rows.out) < 20

    records, token = [], ""
    for _ in range(-(-len(asked) // page_size)):
        wanted = {"kind": "KIND_USE", "page_size": page_size, "page_token": token}
        page = guest.replica.calls.ReadAudit(log_id=guest.log_id, filter=wanted)
        records += page.records
        token = page.next_page_token
    assert token == ""
    assert [(record.method, record.path) for record in records] == asked
    assert [record.sequence for record in records] == list(range(2, 122))
    assert guest.verify(records[3].hash).hash == records[-1].hash


@pytest.mark.parametrize(
    ("earlier", "complaint"),
    [
        ("''", "record 2 is missing"),
        ("'x'", "record 4 was altered"),
        ("earlier || earlier", "record 4 was altered"),
        ("overlay(earlier placing 'PUT' from 5)", "record 2 was altered"),
    ],
)
def test_a_change_inside_a_shared_row_is_found(vault, guest, earlier, complaint):
    guest.store()
    guest.ask({}, {}, {})
    vault.tamper(
        f"UPDATE audit_records SET earlier = {earlier}"
        f" WHERE log_id = '{guest.log_id}' AND sequence = 4"
    )
    with refusal("DATA_LOSS", complaint):
        guest.verify()


def test_concurrent_replicas_keep_one_whole_chain(vault, guest):
    def use(sibling):
        for _ in range(20):
            sibling.ask(*[{}] * 7)

    guest.store()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(use, [guest.sibling(replica) for replica in vault.replicas * 8]))
    assert guest.verify().records == 1 + 16 * 20 * 7


def test_the_table_refuses_changes(vault):
    for statement in ("UPDATE audit_records SET host = ''", "DELETE FROM audit_records"):
        assert "append-only" in vault.sql(statement, check=False).err
    assert "append-only" in vault.sql("TRUNCATE audit_records", check=False).err


CHANGES = {
    "time": "time + interval '1 ms'",
    "kind": "'use'",
    "port": "444",
    "secret_version": "1",
    "omitted": "1",
} | dict.fromkeys(
    ["sandbox_id", "actor", "action", "secret", "host", "method", "path", "detail", "rule", "hash"],
    "'x'",
)


@pytest.mark.parametrize("column", CHANGES)
def test_a_change_to_any_column_is_found(vault, guest, column):
    guest.refuse("a.test", "b.test", "c.test")
    assert guest.verify().records == 3
    vault.tamper(
        f"UPDATE audit_records SET {column} = {CHANGES[column]}"
        f" WHERE log_id = '{guest.log_id}' AND sequence = 2"
    )
    with refusal("DATA_LOSS", "record 2 was altered"):
        guest.verify()


@pytest.mark.parametrize("sequence", [1, 2, 3])
def test_a_removed_record_is_found(vault, guest, sequence):
    guest.refuse("a.test", "b.test", "c.test")
    vault.tamper(
        f"DELETE FROM audit_records WHERE log_id = '{guest.log_id}' AND sequence = {sequence}"
    )
    with refusal("DATA_LOSS", f"record {sequence} is missing"):
        guest.verify()


def test_a_cut_end_is_found_even_after_the_log_has_grown_again(vault, guest):
    guest.refuse("a.test", "b.test", "c.test")
    vault.tamper(
        f"DELETE FROM audit_records WHERE log_id = '{guest.log_id}' AND sequence = 3;"
        f"UPDATE audit_logs SET sequence = 2, link = '\\x{guest.records()[1].hash}'"
        f" WHERE id = '{guest.log_id}'"
    )
    with refusal("DATA_LOSS", "did not end at record 2"):
        guest.verify()
    guest.refuse("d.test")
    with refusal("DATA_LOSS", "record 3 was altered"):
        guest.verify()


def test_a_known_hash_shows_a_log_that_was_wiped(vault, guest):
    guest.refuse("a.test")
    known = guest.verify().hash
    guest.refuse("b.test")
    assert guest.verify(known).records == 2
    with refusal("INVALID_ARGUMENT", "known_hash"):
        guest.verify(known[1:])
    vault.tamper(f"DELETE FROM audit_logs WHERE id = '{guest.log_id}'")
    with refusal("DATA_LOSS", "its end is missing"):
        guest.verify()
    vault.tamper(f"DELETE FROM audit_records WHERE log_id = '{guest.log_id}'")
    with refusal("DATA_LOSS", "no record in the audit log has the hash"):
        guest.verify(known)


def test_a_flood_of_refusals_is_counted_and_not_stored(vault, guest):
    for _ in range(10):
        guest.refuse(*["flood.test"] * 256, omitted=44)
    assert 600 <= len(guest.records()) < 900

    vault.sql(f"UPDATE rate_buckets SET tokens = 1 WHERE id = '{guest.owner['sandbox_id']}'")
    guest.refuse("last.test")
    assert sum(1 + record.omitted for record in guest.records()) == 3001
    guest.sibling().refuse("neighbour.test")
    assert len(guest.records(host="neighbour.test")) == 1


def test_a_guests_text_stays_text(guest):
    path = "/'); DROP TABLE audit_records; --\"\\\x1b[2J" + "é" * 2000
    attempt = {"host": "a.test", "port": 2**32 - 1, "method": "GET", "path": path}
    guest.replica.calls.RecordRefusals(sandbox=guest.owner, refusals=[{"attempt": attempt}, {}])
    stored = guest.records()[0].path
    assert path.replace("\x1b", "?").startswith(stored[:-1])
    assert stored[-1] == "…"
    assert len(stored.encode()) in (1023, 1024)
    assert guest.verify().records == 2


def every_record(guest):
    records, token = [], ""
    while True:
        filter = {"page_size": 1000, "page_token": token}
        page = guest.replica.calls.ReadAudit(log_id=guest.log_id, filter=filter)
        assert page.ByteSize() < 4 * 2**20
        records += page.records
        if not (token := page.next_page_token):
            return records


def test_the_path_of_a_use_is_recorded_whole(guest):
    guest.store()
    longest = [f"/{'%FF' * 16000}/../{number}" for number in range(150)]
    paths = ["/a", "/b#/../c", *longest, "/d"]
    for at in range(0, len(paths), 40):
        guest.ask(*({"path": f"{path}?private"} for path in paths[at : at + 40]))
    assert [record.path for record in every_record(guest)[1:]] == paths
    assert guest.verify().records == 1 + len(paths)


def test_a_change_is_recorded_whole_or_marked_as_cut(guest):
    details = [letter * 2**20 for letter in "abcdef"] + ["g" * 2**21, "h"]
    for detail in details:
        guest.replica.calls.RecordChange(owner=guest.owner, action="policy.set", detail=detail)
    details[-2] = "g" * (1536 * 1024 - 3) + "…"
    assert [record.detail for record in every_record(guest)] == details
    assert guest.verify().records == len(details)


def test_refused_rules_are_listed_once_each(guest):
    guest.refuse("b.test", "a.test", "b.test", "")
    guest.sibling().refuse("c.test")
    assert guest.replica.calls.ListRefusedRules(guest.owner).allow == ["a.test", "b.test"]
