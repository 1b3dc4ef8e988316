"""`berth backup` of a running home, and `berth restore` into a new one."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support import Sandbox, Stack, wait_until
from support.grpc_client import Grpc

VALUE = "a-value-that-only-the-vault-knows"
SMALL = {"BERTH_WARM_POOL": 0}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A backup of a home that is gone by now."""
    folder = tmp_path_factory.mktemp("saved")
    made = SimpleNamespace(backup=folder / "backup", keys=folder / "keys", cold=folder / "cold")
    with Stack(SMALL) as old:
        secret = ["token", "--host", "api.example.test", "--header", "Authorization: Bearer {}"]
        old.berth("secret", "set", *secret, input=VALUE)
        old.berth("project", "set", "default", "--max-sandboxes", "7")
        asleep = Sandbox(old, old.berth("create", "--secret", "token").out)
        asleep.sh("echo in memory > /dev/shm/note")
        old.berth("suspend", asleep)
        awake = Sandbox(old, old.berth("create").out)
        awake.sh("echo checkpointed > /dev/shm/note")
        old.berth("checkpoint", awake)
        awake.sh("echo later > /dev/shm/note")

        old.berth("backup", made.backup, "--keys", made.keys)
        made.refusal = old.berth("backup", made.backup, check=False)
        made.asleep, made.awake, made.key = asleep.id, awake.id, old.key
        made.project = old.http.get("/v1/projects/default").json
        made.org = old.http.get("/v1/orgs/default").json
        old.down("--discard")
        assert "no snapshots" not in old.berth("backup", made.cold).err
        shutil.rmtree(old.home / "store")
        made.storeless = old.berth("backup", folder / "storeless")
        assert not any(service["pid"] for service in old.services().values())
    return made


@pytest.fixture
def new():
    stack = Stack(SMALL)
    yield stack
    stack.destroy()


def injected(stack, saved):
    """What the vault would add to a request from the sandbox that was granted the secret."""
    vault = Grpc(f"unix://{stack.run_dir}/injection/grpc.sock")
    reply = vault.InjectionService.Inject(
        sandbox={
            "org_id": saved.org["id"],
            "project_id": saved.project["id"],
            "sandbox_id": saved.asleep,
        },
        secrets=["token"],
        requests=[{"host": "api.example.test", "port": 443, "method": "GET", "path": "/"}],
    )
    vault.close()
    return [injection.value.decode() for injection in reply.verdicts[0].injections]


def test_sandboxes_and_secrets_come_back_in_a_new_home(saved, new):
    new.berth("restore", saved.backup, "--keys", saved.keys)
    new.up()
    assert new.key == saved.key
    assert new.http.get("/v1/projects/default").json["quota"] == saved.project["quota"]
    assert Sandbox(new, saved.asleep).sh("cat /dev/shm/note") == "in memory"

    awake = Sandbox(new, saved.awake)
    wait_until(lambda: awake.state == "failed", "the loss of its VM to be seen")
    new.berth("wake", awake)
    assert awake.sh("cat /dev/shm/note") == "checkpointed"

    assert injected(new, saved) == [f"Bearer {VALUE}"]
    new.berth("audit", "--verify")

    again = new.berth("restore", saved.backup, "--keys", saved.keys, check=False)
    assert again.code == 1 and "exists already" in again.err
    assert new.berth("run", "--", "echo", "new").out == "new"


def test_the_keys_can_be_kept_apart_and_no_other_user_can_read_a_backup(saved):
    files = [path for path in saved.backup.rglob("*") if path.is_file()]
    assert {path.name for path in files if path.parent == saved.backup} == {
        "backup",
        "api.dump",
        "template.dump",
        "credential.dump",
    }
    assert not any(path.stat().st_mode & 0o077 for path in [*files, *saved.keys.iterdir()])
    assert (saved.cold / "keys/master.key").read_text() == (saved.keys / "master.key").read_text()
    assert saved.refusal.code == 1 and "File exists" in saved.refusal.err


def test_a_home_without_its_store_is_warned_of(saved):
    assert "holds no snapshots" in saved.storeless.err


def test_a_restore_that_fails_names_the_cause_and_can_be_tried_again(saved, new, tmp_path):
    def refusal(folder):
        result = new.berth("restore", folder, check=False)
        assert result.code == 1
        return result.err

    assert "is no backup" in refusal(tmp_path)
    assert "--keys" in refusal(saved.backup)
    copy = shutil.copytree(saved.cold, tmp_path / "copy")
    (copy / "backup").write_text("berth-backup 2\n")
    assert "later version" in refusal(copy)

    (copy / "backup").write_bytes(b"berth-backup 1\r\n")
    whole = (copy / "credential.dump").read_bytes()
    (copy / "credential.dump").write_bytes(whole[:-200])
    assert "credential.dump" in refusal(copy)
    (copy / "credential.dump").write_bytes(whole)
    new.berth("restore", copy)


@contextlib.contextmanager
def stalled_backup(stack, folder):
    """Yields its future result, while the api's dump waits for a table."""
    lock = "BEGIN; LOCK berth_api.ports; SELECT pg_sleep(600)"
    sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    dump = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'pg_dump'"
    with ThreadPoolExecutor() as pool:
        pool.submit(stack.psql, lock)
        wait_until(lambda: stack.psql(f"SELECT 1 {sleeper}"), "the lock")
        result = pool.submit(stack.berth, "backup", folder, check=False)
        try:
            wait_until(lambda: stack.psql(f"{dump} AND wait_event_type = 'Lock'"), "the dump")
            yield result
        finally:
            stack.psql(f"SELECT pg_terminate_backend(pid) {sleeper}")


def test_the_dumps_show_one_instant_or_the_backup_fails(tmp_path):
    with Stack(SMALL) as stack:
        with stalled_backup(stack, tmp_path / "whole") as whole:
            stack.psql("UPDATE berth_template.bases SET snapshot_id = 'later-' || snapshot_id")
        stack.psql("UPDATE berth_template.bases SET snapshot_id = substr(snapshot_id, 7)")
        ((base,),) = stack.psql("SELECT snapshot_id FROM berth_template.bases")
        assert whole.result().code == 0
        dumped = stack.run("pg_restore", "--file=-", tmp_path / "whole/template.dump").out
        assert f"\t{base}" in dumped

        with stalled_backup(stack, tmp_path / "cut") as cut:
            pin = "FROM pg_stat_activity WHERE query LIKE '%pg_export' || '_snapshot%'"
            stack.psql(f"SELECT pg_terminate_backend(pid) {pin}")
        assert (cut.result().code, (tmp_path / "cut").exists()) == (1, False)
