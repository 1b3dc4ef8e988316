"""The Debian package, under systemd. The tests share one machine, and run in order."""

import pytest

from package.machine import Machine
from support import BIN, ROOT, SERVICES, run, wait_until

pytestmark = pytest.mark.long

GUEST = "berth run -- python3 -c 'import platform; print(platform.release())'"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    packing = run("env", f"BERTH_STAGE={BIN.parent}", ROOT / "scripts/package", folder, timeout=900)
    with Machine(packing.out.splitlines()[-1]) as machine:
        machine.boot()
        machine.sh("dpkg --force-unsafe-io --install /berth.deb")
        machine.sh(r"printf 'BERTH_DNS=127.0.0.1\nBERTH_WARM_POOL=0\n' >/var/lib/berth/berth.conf")
        yield machine


@pytest.fixture
def machine(installed):
    """Prints the journal, which pytest shows if the test has failed."""
    yield installed
    print(installed.sh("journalctl --no-pager -n 60", check=False).out)


@pytest.fixture(scope="module")
def sandbox(installed):
    made = installed.sh("berth create").out
    installed.sh(f"berth exec {made} -- sh -c 'echo in memory > /dev/shm/note'")
    return made


def note(machine, sandbox):
    return machine.sh(f"berth exec {sandbox} -- cat /dev/shm/note").out


def test_it_has_a_manual_completion_and_the_builder(machine):
    page = machine.sh("MANWIDTH=100 man --warnings berth")
    assert "berth project set NAME" in page.out and page.err == ""
    completion = "source /usr/share/bash-completion/completions/berth; complete -p berth"
    assert "_berth" in machine.sh(completion).out
    assert "./bin/buildah" in machine.sh("tar tf /usr/share/berth/builder.tar").out
    machine.sh("test -f /usr/share/berth/templates/code-interpreter/packages")
    verified = machine.sh("systemd-analyze verify /lib/systemd/system/berth*")
    assert verified.out + verified.err == ""


def test_the_units_refuse_emulation_and_say_how_to_allow_it(machine):
    assert machine.sh("systemctl start berth", check=False).code != 0
    wait_until(lambda: "/etc/default/berth" in machine.sh("journalctl -u berth-home").out)
    assert machine.pid("vm") == 0


def test_it_runs_the_main_job(machine):
    machine.sh("sed -i s/^#BERTH_EMULATION/BERTH_EMULATION/ /etc/default/berth")
    machine.sh("systemctl enable --now berth")
    assert "cloud" in machine.sh(GUEST).out
    listed = machine.sh("berth status --json").json["services"]
    assert all(service["pid"] == machine.pid(service["name"]) for service in listed)
    for verb in ("up", "down"):
        assert "systemctl" in machine.sh(f"berth {verb}", check=False).err


def test_an_upgrade_restarts_every_service_and_kills_no_sandbox(machine, sandbox):
    before = {name: machine.pid(name) for name in (*SERVICES, "keeper")}
    vmm = machine.sh("pgrep qemu").out
    machine.sh("dpkg --force-unsafe-io --install /berth.deb")
    wait_until(lambda: machine.sh("berth status", check=False).code == 0, "the new services")
    assert {name for name, pid in before.items() if machine.pid(name) != pid} == set(SERVICES)
    assert note(machine, sandbox) == "in memory"
    assert machine.sh("pgrep qemu").out == vmm


def test_a_sandbox_outlives_a_reboot(machine, sandbox):
    machine.boot()
    assert machine.sh(f"berth show {sandbox} --json").json["state"] == "suspended"
    assert note(machine, sandbox) == "in memory"


def test_a_sandbox_outlives_a_reboot_after_a_start_that_failed(machine, sandbox):
    folder = "/run/systemd/system/berth.service.d"
    machine.sh(rf"mkdir {folder}; printf '[Service]\nExecStart=/bin/false\n' >{folder}/fail.conf")
    assert machine.sh("systemctl daemon-reload; systemctl restart berth", check=False).code != 0
    assert note(machine, sandbox) == "in memory"
    machine.boot()
    assert note(machine, sandbox) == "in memory"


def test_removing_it_leaves_only_the_home(machine):
    machine.sh("dpkg --purge berth")
    assert machine.sh("pgrep -l 'berth|qemu|postgres|redis'", check=False).out == ""
    assert "/var/lib/berth/" not in machine.sh("findmnt --list").out
    machine.sh("test -s /var/lib/berth/master.key -a ! -e /usr/bin/berth")
