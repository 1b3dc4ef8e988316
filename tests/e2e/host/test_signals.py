"""What keeps a test's signals from processes that are not its own. Signal 0 does nothing."""

import os

import pytest

from support import Stack


def test_the_pid_of_a_dead_vm_is_not_taken_for_our_group():
    with pytest.raises(AssertionError, match="not the pid"):
        os.kill(0, 0)


def test_a_record_whose_pid_has_changed_hands_is_refused(tmp_path):
    stack = Stack(home=tmp_path)
    Stack.live.remove(stack)
    (tmp_path / "supervisor").mkdir()
    (tmp_path / "supervisor/api.pid").write_text(f"{os.getpid()} 1 boot")
    with pytest.raises(ProcessLookupError):
        stack.kill("api", 0, wait=False)
