"""Fixtures for every end-to-end test. docs/development.md shows how to use them."""

import os
import sys

import pytest

pytest.register_assert_rewrite("support")

from support import Minio, Sandboxes, Stack  # noqa: E402


@sys.addaudithook
def _signals_reach_one_process(event, arguments):
    """A VM that has died is listed with the pid 0, which to kill() means all of our group."""
    if event == "os.kill":
        assert arguments[0] > 1, f"{arguments[0]} is not the pid of a process of this test"


@pytest.fixture(scope="session")
def stack():
    """A running Berth that tests share, so each must leave it healthy.

    With BERTH_TEST_HOME it is that home, which is brought up if need be and left running.
    """
    if home := os.environ.get("BERTH_TEST_HOME"):
        kept = Stack(home=home)
        kept.up()
        yield kept
    else:
        with Stack() as fresh:
            yield fresh


@pytest.fixture
def sandboxes(stack):
    """Makes sandboxes that are deleted after the test."""
    with Sandboxes(stack) as made:
        yield made


@pytest.fixture
def sandbox(sandboxes):
    """A new sandbox of the default size."""
    return sandboxes.create()


@pytest.fixture(scope="module")
def shared_sandbox(stack):
    """One sandbox for all of a file's tests."""
    with Sandboxes(stack) as made:
        yield made.create()


@pytest.fixture(scope="session")
def minio():
    """An S3 server that tests share, so each uses a bucket of its own and leaves it running."""
    with Minio() as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections.extend((f"logs of {live.home}", live.logs()) for live in Stack.live)
    return report
