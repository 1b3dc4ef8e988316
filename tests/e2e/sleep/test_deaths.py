"""A VM that dies."""

import os
import signal

from support import wait_until
from support.leaks import assert_nothing_leaks, vmm_pid
from support.witness import Witness


def await_failure(sandbox):
    wait_until(lambda: sandbox.state == "failed", "the sandbox to be marked failed")
    return sandbox.show()["reason"]


def test_it_wakes_from_its_last_checkpoint(stack, sandbox):
    witness = Witness(sandbox)
    checkpoint = stack.berth("checkpoint", sandbox).out
    witness.ask(sandbox)
    os.kill(vmm_pid(stack, sandbox), signal.SIGKILL)
    assert "KILL" in await_failure(sandbox).upper()
    assert_nothing_leaks(stack)

    refusal = stack.http.post(f"{sandbox.path}/commands", {"shell": "true"}, expect=409)
    assert "berth wake" in refusal.error["message"]
    assert checkpoint in stack.berth("wake", sandbox).err
    assert sandbox.show()["reason"] == f"restored from checkpoint {checkpoint}"
    assert witness.ask(sandbox) == 1
    stack.berth("checkpoint", "rm", checkpoint)


def test_a_second_death_keeps_what_was_written_since_a_boot(stack, sandbox):
    checkpoint = stack.berth("checkpoint", sandbox).out
    for round, flags in enumerate((["--boot"], [])):
        sandbox.sh(f"echo {round} >>/file; sync")
        os.kill(vmm_pid(stack, sandbox), signal.SIGKILL)
        await_failure(sandbox)
        stack.berth("wake", sandbox, *flags)
    assert sandbox.sh("cat /file").split() == ["0", "1"]
    stack.berth("checkpoint", "rm", checkpoint)


def test_without_one_it_boots_from_its_disk(stack, sandbox):
    sandbox.sh("echo kept >/file; sync")
    crash = stack.http.post(
        f"{sandbox.path}/commands", {"shell": "echo c >/proc/sysrq-trigger"}, expect=409
    )
    assert "has failed" in crash.error["message"]
    assert "panic" in await_failure(sandbox)

    assert "booted from its disk" in stack.berth("wake", sandbox).err
    assert sandbox.sh("cat /file; hostname").split() == ["kept", sandbox.id]
    sandbox.delete()
    assert_nothing_leaks(stack)
