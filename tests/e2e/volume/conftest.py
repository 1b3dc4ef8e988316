import pytest

pytest.register_assert_rewrite("volume.node")

from volume.node import Node  # noqa: E402


@pytest.fixture
def idle_node():
    """A node that has not been started yet."""
    with Node() as node:
        yield node


@pytest.fixture
def node(idle_node):
    return idle_node.start()
