"""A VMM is chosen only once it has booted, captured and restored a guest."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support import BIN

NO_TIME = {"BERTH_SELF_TEST_TIMEOUT": "1ms"}


@pytest.fixture
def kernel(node):
    """Stops the service, and gives it a copy of the guest kernel, for which no pass is held."""
    usual = dict(node.env)
    share = Path(tempfile.mkdtemp(dir=node.top))
    for name in ("vmlinux", "initramfs.cpio"):
        shutil.copy(BIN.parent / "share/berth" / name, share)
    node.stop("vm")
    node.env["BERTH_SHARE_DIR"] = str(share)
    yield share / "vmlinux"
    if "vm" in node.processes:
        node.stop("vm")
    node.env = usual
    node.start("vm")
    shutil.rmtree(share)


def refusal(node, **settings):
    result = node.program("vm", **settings)
    assert result.returncode != 0
    assert not node.vmm_pids()
    assert not (node.home / "node/vm/self-test").exists()
    return result.stderr


def test_a_pass_is_earned_once_and_holds_for_the_hosts_other_homes(node, kernel):
    def passes():
        return node.log("vm").count(f"{node.vmm} passed its self-test in")

    before = passes()
    node.start("vm")
    assert passes() == before + 1
    assert not node.vmm_pids()

    (node.home / "node/vm/self-test.passed").unlink()
    node.env |= NO_TIME
    node.crash("vm")
    assert passes() == before + 1


def test_a_guest_that_gives_no_result_is_not_waited_for(node, kernel):
    words = "cannot run: a test guest did not boot: no result in 1 ms"
    assert f"BERTH_VMM is {node.vmm}, which {words}" in refusal(node, **NO_TIME)

    said = refusal(node, BERTH_VMM="auto", **NO_TIME)
    assert "no VMM works here" in said
    assert f"{node.vmm} {words}" in said


def test_a_vmm_that_cannot_boot_is_refused_in_its_own_words(node, kernel):
    os.truncate(kernel, 100)
    said = refusal(node)
    assert "a test guest did not boot" in said
    assert (
        "Firecracker refused PUT /actions" if node.vmm == "firecracker" else "qemu-system"
    ) in said
