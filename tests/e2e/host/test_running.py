"""`berth up`, `status` and `env` on a host that is running, and its supervisor."""

import os
import pwd
import signal
from pathlib import Path

import pytest

from host import traces
from support import BIN, SERVICES, wait_until

UNITS = {*SERVICES, "keeper", "postgres", "redis"}


def pids(stack):
    return {name: service["pid"] for name, service in stack.services().items()}


def environment_of(pid):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def test_the_main_job(stack):
    release = stack.berth(
        "run", "--", "python3", "-c", "import platform; print(platform.release())"
    )
    assert release.out.startswith("6.12") and "cloud" in release.out


def test_up_again_restarts_nothing(stack):
    before = pids(stack)
    assert "already running" in stack.up().err
    assert pids(stack) == before


def test_status_lists_every_unit(stack):
    status = stack.berth("status", "--json").json
    assert {service["name"] for service in status["services"]} == UNITS
    for service in status["services"]:
        assert service["healthy"]
        assert service["name"] in Path(f"/proc/{service['pid']}/cmdline").read_text()

    emulated = status["nodes"][0]["emulated"]
    for said in (stack.berth("status").err, stack.up().err):
        assert ("slow and is no security boundary" in said) == emulated


def test_status_fails_while_a_unit_does_not_answer(stack):
    pid = stack.kill("redis", signal.SIGSTOP, wait=False)
    try:
        status = stack.berth("status", "--json", check=False)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert status.code == 1
    assert {"name": "redis", "pid": pid, "healthy": False} in status.json["services"]
    stack.wait_ready()


def test_status_of_another_installation_is_not_this_homes(stack, tmp_path):
    elsewhere = {"BERTH_HOME": tmp_path, "BERTH_URL": stack.url, "BERTH_API_KEY": stack.key}
    seen = stack.berth("status", "--json", env=elsewhere).json
    assert seen["services"] == [{"name": "api", "pid": None, "healthy": True}]
    assert stack.berth("status", env=elsewhere | {"BERTH_API_KEY": "wrong"}, check=False).code == 1


def test_env_is_all_that_a_shell_needs(stack, tmp_path):
    script = 'eval "$("$1" env)" && BERTH_HOME=$2 "$1" ls --json'
    assert isinstance(stack.run("sh", "-c", script, "sh", BIN / "berth", tmp_path).json, list)
    for name in SERVICES:
        assert any(each.startswith("berth.v1.") for each in stack.grpc(name).services()), name


def test_the_servers_are_private_and_commits_are_durable(stack):
    for name in ("postgres", "redis"):
        assert Path(f"/proc/{stack.pid(name)}").stat().st_uid == pwd.getpwnam(name).pw_uid
        assert f"pid={stack.pid(name)}," not in stack.run("ss", "-Hltnp").out
    assert f"pid={stack.pid('api')}," in stack.run("ss", "-Hltnp").out
    assert stack.psql("SHOW fsync") == stack.psql("SHOW synchronous_commit") == [["on"]]


def test_each_service_reaches_only_its_own_schema(stack):
    usable = stack.psql(
        "SELECT rolname, nspname FROM pg_roles, pg_namespace WHERE rolname LIKE 'berth%' AND "
        "nspname LIKE 'berth%' AND has_schema_privilege(rolname, nspname, 'USAGE') ORDER BY 1"
    )
    assert usable == [[f"berth_{name}"] * 2 for name in ("api", "credential", "template")]
    for name in ("keeper", "vm", "network", "volume"):
        assert not [key for key in environment_of(stack.pid(name)) if "DATABASE_URL" in key]


@pytest.mark.parametrize("name", ["postgres", "redis", "api"])
def test_a_killed_unit_comes_back(stack, shared_sandbox, name):
    old = stack.kill(name)
    assert stack.services()[name]["pid"] != old
    assert shared_sandbox.sh("echo alive") == "alive"


def test_a_new_supervisor_adopts_what_the_last_one_left(stack, shared_sandbox):
    shared_sandbox.sh("echo kept > /dev/shm/note")
    before = pids(stack)
    for name in ("supervisor", "template"):
        killed = stack.kill(name, wait=False)
        wait_until(lambda killed=killed: killed not in traces.processes(), f"{name} to end")
    status = stack.berth("status", check=False)
    assert status.code == 1 and "berth up" in status.err

    stack.up()
    assert {name for name, pid in pids(stack).items() if pid != before[name]} == {"template"}
    stack.kill("credential")
    assert shared_sandbox.sh("cat /dev/shm/note") == "kept"


def test_logs_are_bounded(stack):
    log = stack.home / "logs/template.log"
    stack.kill("supervisor", signal.SIGSTOP, wait=False)  # or it could move half of this
    try:
        with log.open("a") as file:
            file.write("filler\n" * 1_300_000 + "the last line\n")
    finally:
        stack.kill("supervisor", signal.SIGCONT, wait=False)
    older = log.with_suffix(".log.1")
    wait_until(older.exists, "the log to be moved")
    assert log.stat().st_size < 1_000_000
    assert "the last line\n" in older.read_text()
