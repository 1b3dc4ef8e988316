"""Homes that start, fail to start and stop, beside one that runs on."""

import shutil
import socket
import subprocess

import pytest

from host import traces
from support import BIN, Sandbox, Stack, wait_until


@pytest.fixture
def idle():
    """A home that has not been started."""
    made = Stack()
    yield made
    made.destroy()


def assert_nothing_left(stack):
    assert traces.running_programs(stack.home) == []
    assert traces.mounts(stack.home) == []
    wait_until(lambda: not traces.loop_devices(stack.home), "the pool's loop device to go")
    status = stack.berth("status", "--json", check=False)
    assert status.code == 1
    assert not any(service["pid"] or service["healthy"] for service in status.json["services"])


@pytest.fixture
def awkward(stack, tmp_path, monkeypatch):
    """A long home with odd characters. It and its programs are in a folder closed to others."""
    tmp_path.chmod(0o700)
    shutil.copytree(BIN, tmp_path / "bin")
    monkeypatch.setattr("support.client.BIN", tmp_path / "bin")
    home = tmp_path / ("it's a home, 100% " + "long " * 20).strip()
    made = Stack({"BERTH_SHARE_DIR": BIN.parent / "share/berth"}, home=home)
    yield made
    made.destroy()


def test_a_second_home_from_up_to_down_and_up_again(stack, sandbox, awkward, tmp_path):
    # As from a shell that has run `eval "$(berth env)"` for the first home.
    first = stack.exports()
    racers = [awkward.spawn("up", env=first, stderr=subprocess.STDOUT) for _ in range(2)]
    said = [racer.communicate(timeout=600)[0].decode() for racer in racers]
    assert [racer.returncode for racer in racers] == [0, 0], said
    assert sum("starting the services" in text for text in said) == 1

    other = Sandbox(awkward, awkward.berth("create").out)
    other.sh("echo only in memory > /dev/shm/note")
    stack.http.get(other.path, expect=404)

    # An upgrade replaces a program, and `up` restarts that service alone.
    before = {name: awkward.pid(name) for name in ("vm", "api")}
    shutil.copy(BIN / "berth-vm", tmp_path / "new")
    (tmp_path / "new").rename(tmp_path / "bin/berth-vm")
    awkward.up()
    assert awkward.pid("vm") != before["vm"] and awkward.pid("api") == before["api"]

    members = traces.family(awkward.pid("supervisor"))
    cgroups, run_dir = traces.cgroups(members), awkward.run_dir
    assert cgroups and traces.mounts(awkward.home) and traces.loop_devices(awkward.home)
    assert "suspended 1" in awkward.down(env=first).err
    assert traces.survivors(members) == set()
    assert not [path for path in [*cgroups, run_dir] if path.exists()]
    assert_nothing_left(awkward)
    awkward.down()
    assert sandbox.sh("echo undisturbed") == "undisturbed"

    awkward.up()
    assert other.state == "suspended"
    assert other.sh("cat /dev/shm/note") == "only in memory"

    # With no api to suspend it, and no supervisor to bring one back, only --force stops it.
    members = traces.family(awkward.pid("supervisor"))
    awkward.kill("supervisor", wait=False)
    awkward.kill("api", wait=False)
    refused = awkward.down(check=False)
    assert refused.code == 1 and "nothing was stopped" in refused.err
    assert awkward.services()["keeper"]["healthy"]
    awkward.down("--force")
    assert traces.survivors(members) == set()
    assert_nothing_left(awkward)


def test_a_port_in_use_is_named(idle):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        failed = idle.up(env={"BERTH_LISTEN": address}, check=False)
    assert failed.code == 1
    assert "api cannot start" in failed.err and address in failed.err and "in use" in failed.err
    assert_nothing_left(idle)


@pytest.mark.parametrize(
    "line", ["BERTH_VMM=abacus", "BERTH_LISTEN=nowhere", "BERTH_LOG_LEVEL=loud"]
)
def test_a_wrong_setting_is_named(idle, line):
    key, value = line.split("=")
    (idle.home / "berth.conf").write_text(line)
    failed = idle.up(env={key: None}, check=False)
    assert failed.code == 1 and value in failed.err.splitlines()[-1]
    assert_nothing_left(idle)


def test_outside_servers_replace_the_embedded_ones(idle, tmp_path):
    outside = {
        "BERTH_DATABASE_URL": f"postgresql:///berth?host={tmp_path}/absent",
        "BERTH_REDIS_URL": f"unix://{tmp_path}/absent.sock",
        "BERTH_UP_TIMEOUT": "60s",
    }
    failed = idle.up(env=outside, check=False)
    assert failed.code == 1 and "did not become healthy" in failed.err
    assert not {"postgres", "redis"} & set(idle.services())
    assert not (idle.home / "postgres").exists()
    assert_nothing_left(idle)


def test_down_of_a_home_that_never_ran_makes_nothing(idle):
    absent = idle.home / "absent"
    idle.down(env={"BERTH_HOME": absent})
    assert not absent.exists()
    assert "berth up" in idle.berth("env", check=False).err


def test_doctor_passes_this_host(idle):
    assert all(each["ok"] or not each["required"] for each in idle.berth("doctor", "--json").json)


def test_doctor_names_each_missing_thing_with_its_remedy(idle, tmp_path):
    broken = {"BERTH_SHARE_DIR": tmp_path, "PATH": tmp_path}
    report = idle.berth("doctor", "--json", env=broken, check=False)
    missing = {each["name"]: each for each in report.json if each["required"] and not each["ok"]}
    assert report.code == 1 and set(missing) >= {"guest files", "qemu"}
    assert "vmlinux" in missing["guest files"]["problem"]
    assert "apt-get install" in missing["qemu"]["remedy"]

    refused = idle.up(env=broken, check=False)
    assert refused.code == 1 and "vmlinux" in refused.err
    assert not (idle.home / "supervisor").exists()
