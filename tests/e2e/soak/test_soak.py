"""Seeded random operations, first while programs are killed and then in peace.

`scripts/test soak` runs it on services built under ASan and UBSan. BERTH_TEST_SOAK_SECONDS sets
its length, and BERTH_TEST_SEED its draws.
"""

import contextlib
import os
import random
import threading
import time

import pytest

from soak.model import Model
from support import SERVICES, Stack
from support.leaks import assert_nothing_leaks, descriptors, resident_mib

SECONDS = int(os.environ.get("BERTH_TEST_SOAK_SECONDS", "45"))
SEED = int(os.environ.get("BERTH_TEST_SEED", "1"))
VICTIMS = [*SERVICES, "postgres", "redis"]
# A service's heap and pools of threads and connections still settle, which a leak does not explain.
SPARE_MIB, SPARE_DESCRIPTORS = 48, 16


@contextlib.contextmanager
def killing(stack, draw):
    done = threading.Event()
    killed = []

    def kill():
        while not done.wait(draw.uniform(0.5, 3)):
            name = draw.choice(VICTIMS)
            stack.kill(name)
            killed.append(name)

    killer = threading.Thread(target=kill)
    killer.start()
    try:
        yield
        assert killer.is_alive(), f"the stack did not recover after {killed}"
    finally:
        done.set()
        killer.join()
    print(f"killed {len(killed)} times")
    assert killed


def work(model, seconds):
    end, steps = time.monotonic() + seconds, 0
    try:
        while time.monotonic() < end:
            model.step()
            steps += 1
        model.check_and_clear()
    except BaseException:
        print(*model.history[-40:], sep="\n")
        raise
    print(f"took {steps} steps")


@pytest.mark.timeout(SECONDS + 900)
def test_nothing_is_lost_or_leaked(tmp_path):
    reports = f"log_path={tmp_path}/report"
    settings = {
        "ASAN_OPTIONS": f"{reports}:quarantine_size_mb=4",
        "UBSAN_OPTIONS": f"{reports}:halt_on_error=1:print_stacktrace=1",
        "BERTH_WARM_POOL": 1,
    }
    tmp_path.chmod(0o777)
    with Stack(settings) as stack:
        model = Model(stack, random.Random(SEED))
        with killing(stack, random.Random(SEED)):
            work(model, SECONDS * 0.6)
        assert_nothing_leaks(stack)

        work(model, SECONDS * 0.1)
        assert_nothing_leaks(stack)
        memory, opened = resident_mib(stack), descriptors(stack)
        work(model, SECONDS * 0.3)
        assert_nothing_leaks(stack)
        print(f"memory {memory} to {resident_mib(stack)}, open {opened} to {descriptors(stack)}")
        for name, size in resident_mib(stack).items():
            assert size < memory[name] + SPARE_MIB, name
        for name, count in descriptors(stack).items():
            assert count < opened[name] + SPARE_DESCRIPTORS, name
    assert [report.read_text() for report in tmp_path.glob("report*")] == []
