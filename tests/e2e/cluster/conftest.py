import contextlib

import pytest

from cluster.hosts import Cluster, Owners
from support import Sandboxes


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as held:
        yield Cluster(held, tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def owners(cluster):
    with contextlib.closing(Owners(cluster)) as watching:
        yield watching


@pytest.fixture
def sandboxes(cluster, owners):
    """Each test begins with both nodes up, and must have no sandbox run on both at once."""
    cluster.await_nodes("up")
    with Sandboxes(cluster) as made:
        yield made
    assert owners.take_doubled() == set()
