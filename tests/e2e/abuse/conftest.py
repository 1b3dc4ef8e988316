import pytest

from support import SERVICES, Namespace, Sandboxes, Stack


@pytest.fixture(scope="session")
def stack():
    """In a namespace with no route out, since what it is sent may name any host."""
    with Namespace() as alone, Stack({"BERTH_WARM_POOL": 0}, netns=alone) as own:
        yield own


@pytest.fixture(scope="session")
def neighbour(stack):
    with Sandboxes(stack) as made:
        yield made.create()


@pytest.fixture(autouse=True)
def _others_are_unharmed(stack, neighbour):
    pids = [stack.pid(name) for name in (*SERVICES, "keeper")]
    yield
    assert [stack.pid(name) for name in (*SERVICES, "keeper")] == pids
    assert neighbour.sh("echo fine") == "fine"
