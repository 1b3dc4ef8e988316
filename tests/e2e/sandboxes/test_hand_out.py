"""A create from the warm pool answers before its VM is the sandbox's own."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandboxes.pool import full_pool, nominated
from support import wait_until
from support.leaks import assert_nothing_leaks, column, machine_of

FACTS = "echo $(hostname) $WHO $(grep -c BEGIN /usr/local/share/ca-certificates/berth.crt)"


@pytest.fixture
def hand_out(stack, sandboxes):
    full_pool(stack)

    def create(**settings):
        made = stack.http.post("/v1/sandboxes", {"env": {"WHO": "me"}} | settings, expect=201).json
        assert (made["state"], made["reason"]) == ("running", "taken from the warm pool")
        return sandboxes.adopt(made["id"])

    return create


def assert_is_its_own(sandbox):
    assert sandbox.sh(FACTS) == f"{sandbox.id} me 1"


def test_a_command_waits_for_the_identity(stack, hand_out):
    with ThreadPoolExecutor(1) as pool:
        with stack.fault("VmService.Configure.before", "hold") as fault:
            sandbox = hand_out()
            fault.wait()
            command = pool.submit(assert_is_its_own, sandbox)
            with pytest.raises(TimeoutError):
                command.result(timeout=1)
        command.result()


def test_it_has_the_events_and_lifetime_of_any_other(stack, hand_out):
    sandbox = hand_out(awake_seconds=3600)
    assert sandbox.show()["expires_at"] > sandbox.show()["created_at"]
    with stack.http.events(f"{sandbox.path}/events") as events:
        sandbox.delete()
        assert [event.json["state"] for event in events] == ["creating", "running", "deleted"]


@pytest.mark.parametrize(
    "point", ["api.create.journalled", "api.create.committing", "NetworkService.SetPolicy.before"]
)
def test_a_failure_after_the_answer_is_made_good(stack, hand_out, point):
    with stack.fault(point) as fault:
        sandbox = hand_out()
        fault.wait()
    assert_is_its_own(sandbox)
    sandbox.delete()
    assert_nothing_leaks(stack)


@pytest.mark.parametrize("victim", ["api", "postgres"])
def test_a_crash_after_the_answer_is_made_good(stack, hand_out, victim):
    with stack.fault("api.create.journalled", "hold") as fault:
        sandbox = hand_out()
        fault.wait()
        pid = stack.kill(victim, wait=False)
    stack.wait_restarted(victim, pid)
    assert_is_its_own(sandbox)


def test_a_vm_that_died_is_replaced_unnoticed(stack, hand_out):
    with stack.fault("api.create.journalled", "hold"):
        sandbox = hand_out()
        machine = machine_of(stack, sandbox)
        (pid,) = (vm.pid for vm in stack.grpc("vm").VmService.ListVms().vms if vm.vm_id == machine)
        os.kill(pid, signal.SIGKILL)
    assert_is_its_own(sandbox)
    assert machine_of(stack, sandbox) != machine


def test_one_that_cannot_be_started_fails_and_wakes_afresh(stack, hand_out):
    with stack.fault("api.create.journalled", "hold") as fault:
        sandbox = hand_out()
        fault.wait()
        stack.psql(
            f"UPDATE berth_api.operations SET attempts_left = 0 WHERE sandbox_id = '{sandbox}'"
        )
        stack.kill("api")
    wait_until(lambda: sandbox.state == "failed", "the create to be given up")
    assert "could not be started" in sandbox.exec("true", check=False).err

    stack.berth("wake", sandbox)
    assert_is_its_own(sandbox)
    fallback = f"SELECT snapshot_id FROM berth_api.sandboxes WHERE id = '{sandbox}'"
    assert not column(stack, fallback)
    sandbox.delete()
    assert_nothing_leaks(stack)


def test_a_refused_create_leaves_the_pool_whole(stack):
    before = full_pool(stack)
    stack.berth("project", "create", "barred", "--max-sandboxes", "0")
    for _ in range(3):
        stack.http.post("/v1/sandboxes", {}, headers={"Berth-Project": "barred"}, expect=429)
    assert nominated(stack) == before
    stack.berth("project", "rm", "barred")
