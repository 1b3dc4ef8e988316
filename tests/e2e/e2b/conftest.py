"""Fixtures for tests through E2B's SDK.

The SDK's default address is E2B's cloud, and its sandboxes have the internet open. So this process
and the stack both move into a namespace before the SDK is even imported. It is joined to a small
internet of our own, and has no route out.
"""

import asyncio
import contextlib
import os
from pathlib import Path

import pytest

from egress.world import World
from support import Namespace, Stack
from support.e2b_sdk import VERSIONS, sdk, sdk_folder

LIFETIME = 1800  # outlasts any test, however slow the machine


def pytest_collection_modifyitems(items):
    def is_too_old(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return item.get_closest_marker("newest_sdk") and parameters.get("sdk_version") == "oldest"

    items[:] = [item for item in items if not is_too_old(item)]


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """The servers that sandboxes can reach. BERTH_TEST_HOME keeps the stack's namespace too."""
    home = os.environ.get("BERTH_TEST_HOME")
    node = home and Namespace(f"berth-test-{Path(home).name}")
    folder = Path(f"{home}-world") if home else tmp_path_factory.mktemp("world")
    folder.mkdir(exist_ok=True)
    with World(folder, node) as made:
        yield made


@pytest.fixture(scope="session")
def stack(world):
    """As the usual one, but this process and the stack are both in the world."""
    for version in VERSIONS:
        sdk_folder(version)  # while the package index is within reach
    home = os.environ.get("BERTH_TEST_HOME")
    made = Stack(world.settings, home=home, netns=world.node)
    if home:
        made.up()
        made.kill("network")  # so that it reads this run's authority
    with contextlib.nullcontext() if home else made, world.node.entered():
        yield made


@pytest.fixture(scope="session")
def e2b_environment(stack):
    """Does what `eval "$(berth env)"` does, and returns the variables."""
    exports = stack.exports()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("E2B_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in exports.items():
            patch.setenv(name, value)
        yield exports


@pytest.fixture(scope="session", params=VERSIONS)
def sdk_version(request):
    """Runs a test under each version, or with the mark `newest_sdk` under that one alone."""
    return request.param


@pytest.fixture(scope="session")
def e2b(e2b_environment, sdk_version):
    """The SDK's module. While it is in use, `import e2b_code_interpreter` finds its companion."""
    with sdk(sdk_version) as module:
        yield module


@pytest.fixture(scope="session")
def run_async():
    """Runs a coroutine to its end, always on the same loop, as the SDK keeps connections."""
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def create(e2b):
    """Sandbox.create, for sandboxes that are killed after the test."""
    with contextlib.ExitStack() as made:

        def create(*args, timeout=LIFETIME, **options):
            return made.enter_context(e2b.Sandbox.create(*args, timeout=timeout, **options))

        yield create


@pytest.fixture
def box(create):
    """A new sandbox, as the SDK holds it."""
    return create()


@pytest.fixture(scope="module")
def shared_box(e2b):
    """One such sandbox for all of a file's tests."""
    with e2b.Sandbox.create(timeout=LIFETIME) as made:
        yield made
