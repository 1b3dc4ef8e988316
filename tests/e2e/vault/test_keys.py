"""The master key, data keys and certificate authorities."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support import run, wait_until
from vault.service import Guest, Replica, new_id, refusal

HEADER = "berth-master-key 1\n"
BEARER = [("Authorization", b"Bearer value")]


@pytest.fixture(scope="module")
def public_key():
    private = run("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "group:P-256").stdout
    return run("openssl", "pkey", "-pubout", "-outform", "DER", input=private).stdout


@pytest.fixture
def verifies(tmp_path):
    """Whether a strict TLS client with this bundle accepts the certificate."""

    def verify(certificate, bundle, *checks):
        (tmp_path / "bundle.pem").write_text(bundle)
        trust = ["-trusted", tmp_path / "bundle.pem", "-x509_strict", "-purpose", "sslserver"]
        return run("openssl", "verify", *trust, *checks, input=certificate, check=False).code == 0

    return verify


def bundle_of(guest):
    return guest.replica.calls.GetTrustBundle(project_id=guest.log_id).certificates


def issue(guest, public_key, name="api.test"):
    request = {"project_id": guest.log_id, "name": name, "public_key": public_key}
    return guest.replica.calls.IssueCertificate(request).certificate


def rotate(guest, **rotation):
    return guest.replica.calls.ReplaceAuthority(project_id=guest.log_id, rotation=rotation)


def test_racing_replicas_agree_on_a_new_projects_key_and_authority(vault):
    def ask(replica):
        key = replica.calls.GetDataKey(project_id=project).key
        return key, replica.calls.GetTrustBundle(project_id=project).certificates

    project = new_id()
    with ThreadPoolExecutor(8) as pool:
        ((key, bundle),) = set(pool.map(ask, vault.replicas * 4))
    assert len(key) == 32
    assert bundle.count("BEGIN CERTIFICATE") == 1
    assert vault.replicas[0].calls.GetDataKey(project_id=new_id()).key != key
    assert key.hex() not in run("pg_dump", vault.url).out


def test_a_certificate_serves_one_name_in_one_project(guest, public_key, verifies):
    bundle, certificate = bundle_of(guest), issue(guest, public_key)
    assert verifies(certificate, bundle, "-verify_hostname", "api.test")
    assert not verifies(certificate, bundle, "-verify_hostname", "other.test")
    assert not verifies(certificate, bundle_of(Guest(guest.replica)))
    assert verifies(issue(guest, public_key, "192.0.2.1"), bundle, "-verify_ip", "192.0.2.1")
    with refusal("INVALID_ARGUMENT", "neither a lower-case DNS name"):
        issue(guest, public_key, "*.test")


def test_authorities_overlap_and_then_retire(vault, guest, public_key, verifies):
    def age(interval):
        vault.sql(
            f"UPDATE authorities SET signs_from = signs_from - interval '{interval}'"
            f" WHERE project_id = '{guest.log_id}'"
        )

    elsewhere = guest.sibling(vault.replicas[1])
    old = bundle_of(elsewhere)
    new = rotate(guest, overlap_ms=3_600_000).certificate
    assert bundle_of(elsewhere) == old + new
    assert verifies(issue(guest, public_key), old)

    age("2 hours")
    assert verifies(issue(guest, public_key), new)
    assert bundle_of(guest) == old + new
    age("2 days")
    wait_until(lambda: bundle_of(guest) == new, "the old authority to leave the bundle")
    assert [record.action for record in guest.records()] == ["authority.rotate"]


def test_a_leaked_authority_is_dropped_at_once(guest, public_key, verifies):
    before = issue(guest, public_key)
    new = rotate(guest, immediate=True).certificate
    assert bundle_of(guest) == new
    assert not verifies(before, new)
    assert verifies(issue(guest, public_key), new)


def test_forgetting_a_project_destroys_its_keys_and_keeps_its_log(vault, guest):
    key = guest.replica.calls.GetDataKey(project_id=guest.log_id).key
    bundle_of(guest)
    guest.store()
    guest.store(owner=guest.owner)
    for _ in range(2):
        guest.replica.calls.ForgetProject(project_id=guest.log_id)
    assert guest.sent() == []
    assert vault.sql(f"SELECT 1 FROM authorities WHERE project_id = '{guest.log_id}'").out == ""
    assert guest.replica.calls.GetDataKey(project_id=guest.log_id).key != key
    assert guest.verify().records == 2


def test_a_wrong_or_missing_master_key_stops_the_service(own_vault):
    first = own_vault.start()
    key = first.calls.GetDataKey(project_id="p").key
    assert first.stop() == 0
    assert own_vault.master_key.stat().st_mode & 0o777 == 0o600
    right = own_vault.master_key.read_text()

    own_vault.master_key.write_text(HEADER + secrets.token_hex(32))
    wrong = Replica(own_vault).run()
    assert wrong.code != 0
    assert f"which is not in {own_vault.master_key}" in wrong.err

    own_vault.master_key.unlink()
    missing = Replica(own_vault).run()
    assert missing.code != 0
    assert "is missing" in missing.err
    assert not own_vault.master_key.exists()

    own_vault.master_key.write_text(right)
    assert own_vault.start().calls.GetDataKey(project_id="p").key == key


def test_a_schema_from_a_later_release_stops_the_service(own_vault):
    own_vault.start().stop()
    own_vault.sql("INSERT INTO migrations VALUES (9999)")
    refused = Replica(own_vault).run()
    assert refused.code != 0
    assert "a later release has migrated" in refused.err


def test_the_master_key_rotates_through_a_crash(own_vault, public_key, verifies):
    doomed, guest = own_vault.start(), Guest(own_vault.start())
    guest.store()
    key, bundle = doomed.calls.GetDataKey(project_id=guest.log_id).key, bundle_of(guest)

    with doomed.fault("credential.rewrap", "kill"), pytest.raises(grpc.RpcError):
        doomed.calls.ReplaceMasterKey()
    doomed.process.wait(60)
    assert own_vault.sql("SELECT count(DISTINCT master_id) FROM data_keys").out == "2"
    assert guest.sent() == BEARER

    rotation = guest.replica.calls.ReplaceMasterKey(key_id="key1")
    assert own_vault.sql("SELECT DISTINCT master_id FROM data_keys").out == rotation.key_id
    (record,) = guest.replica.calls.ReadAudit(log_id="system").records
    assert (record.action, record.actor) == ("master_key.rotate", "key1")

    _, _old, new = own_vault.master_key.read_text().splitlines()
    own_vault.master_key.write_text(HEADER + new)
    guest.replica = own_vault.start()
    assert guest.sent() == BEARER
    assert guest.replica.calls.GetDataKey(project_id=guest.log_id).key == key
    assert verifies(issue(guest, public_key), bundle)
    assert guest.verify().records == 3


def test_rotation_adopts_a_key_that_the_operator_added(own_vault):
    guest = Guest(own_vault.start())
    guest.store()
    supplied = secrets.token_hex(32)
    own_vault.master_key.write_text(own_vault.master_key.read_text() + supplied)
    assert guest.replica.calls.ReplaceMasterKey().rewrapped_keys == 2

    own_vault.master_key.write_text(HEADER + supplied)
    guest.replica = own_vault.start()
    assert guest.sent() == BEARER
