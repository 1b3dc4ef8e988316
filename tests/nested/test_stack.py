"""The whole of Berth on Firecracker, through the api, with the real `base` template.

A stack is slow to make here, so the tests are the steps of one story, and run in order.
"""

import os
import secrets

import pytest

import create
import user
from egress.guest import BEARER, Guest, Vault, authorizations
from egress.world import World
from figure import Effort
from support import Sandboxes, Stack
from support.leaks import assert_nothing_leaks, command_of, vmm_pid, vmm_pids
from support.witness import Witness


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world")) as made:
        yield made


@pytest.fixture(scope="module")
def stack(world):
    settings = {"BERTH_SHARE_DIR": os.environ.get("WHOLE_SHARE_DIR"), "BERTH_UP_TIMEOUT": "1h"}
    # A home that is kept saves making the base again.
    kept = os.environ.get("BERTH_TEST_HOME")
    made = Stack(world.settings | settings, netns=world.node, home=kept)
    configure(made, "BERTH_WARM_POOL=0")
    try:
        made.berth("up", timeout=3600)
        yield made
    finally:
        if kept:
            made.down("--discard")
        else:
            made.destroy()


@pytest.fixture(scope="module")
def sandboxes(stack):
    with Sandboxes(stack) as made:
        yield made


@pytest.fixture(scope="module")
def guest(stack, sandboxes):
    return Guest(stack, sandboxes.create().id)


@pytest.fixture(scope="module")
def witness(guest):
    return Witness(guest)


def configure(stack, *lines):
    (stack.home / "berth.conf").write_text("\n".join(lines))


class Twice(Effort):
    def rounds(self, full):
        return 2


def test_auto_takes_firecracker_and_the_doctor_says_why(stack):
    (found,) = (one for one in stack.berth("doctor", "--json").json if one["name"] == "vmm")
    assert (found["vmm"], found["reason"]) == ("firecracker", "it passed its self-test")


def test_the_benchmark_finds_the_driver(stack):
    figures = list(create.cold(stack, Twice(quick=True)))
    assert [(one.baseline_name, one.target) for one in figures] == [
        ("bare restore", 1.25),
        *[("SPACE, as published", None)] * 2,
    ]
    assert [one.baseline for one in figures[1:]] == [60, 89]
    assert all(one.ratio > 0 for one in figures)


def test_a_create_takes_a_vm_from_the_warm_pool(stack, sandboxes):
    configure(stack, "BERTH_WARM_POOL=1")
    stack.kill("api")
    user.await_full_pool(stack, 1)
    (pooled,) = vmm_pids(stack)
    sandbox = sandboxes.create()
    assert (vmm_pid(stack, sandbox), command_of(pooled)) == (pooled, "firecracker")
    assert sandbox.sh("hostname; . /etc/os-release; echo $ID").split() == [sandbox.id, "debian"]
    sandbox.delete()
    configure(stack, "BERTH_WARM_POOL=0")
    stack.kill("api")


def test_the_gateway_carries_what_is_allowed_and_adds_a_secret(stack, world, guest):
    assert not guest.is_greeted("a.test")
    with Vault(stack) as vault:
        value = vault.set("token", "--host", "a.test", *BEARER)
        guest.allow("a.test", "a.test:22", secrets=["token"])
        assert guest.fetch("https://a.test") == (200, "hello from a.test")
        assert authorizations(world) == [f"Bearer {value}"]
        guest.allow("a.test", "a.test:22")
    assert guest.is_greeted("a.test")
    assert not guest.is_greeted("b.test")


def test_a_process_lives_through_a_pause_and_a_suspend(stack, guest, witness):
    for verb, state in (("pause", "paused"), ("suspend", "suspended")):
        asked = witness.ask(guest)
        stack.berth(verb, guest)
        assert guest.state == state
        stack.berth("wake", guest)
        assert witness.ask(guest) == asked + 1
    assert guest.is_greeted("a.test")


def test_a_checkpoint_rolls_back_and_a_fork_goes_its_own_way(stack, sandboxes, guest, witness):
    guest.sh("echo one >/file")
    asked = witness.ask(guest)
    checkpoint = stack.berth("checkpoint", guest).out
    guest.sh("echo two >/file")
    child = Guest(stack, sandboxes.adopt(stack.berth("fork", guest).out).id)
    stack.berth("rollback", guest, checkpoint)
    assert [one.sh("cat /file") for one in (guest, child)] == ["one", "two"]
    assert witness.ask(guest) == witness.ask(child) == asked + 1
    assert child.is_greeted("a.test")
    child.delete()
    stack.berth("checkpoint", "rm", checkpoint)


def test_a_named_volume_outlives_its_sandbox(stack):
    name = f"v{secrets.token_hex(4)}"
    stack.berth("volume", "create", name, "--size", "64M")
    stack.berth("run", f"--volume={name}:/data", "--", "sh", "-c", "echo kept >/data/file")
    assert stack.berth("run", f"--volume={name}:/in:ro", "--", "cat", "/in/file").out == "kept"
    stack.berth("volume", "rm", name)


def test_a_sandbox_is_adopted_by_a_restarted_vm_service(stack, world, guest):
    guest.allow("a.test").sh("truncate --size 2M /dev/shm/load")
    stack.kill("vm")
    stack.berth("suspend", guest)
    stack.berth("wake", guest)
    guest.curl("--fail", "--output", "/dev/null", "-T", "/dev/shm/load", "a.test")
    assert world.requests[-1].size == 2 << 20


def test_nothing_is_left(stack, guest):
    guest.delete()
    assert_nothing_leaks(stack)
