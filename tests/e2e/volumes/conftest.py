import pytest

from support import Sandboxes
from volumes.disks import Volumes


@pytest.fixture
def volumes(stack):
    with Volumes(stack) as made:
        yield made


@pytest.fixture
def sandboxes(stack, volumes):
    """Deleted before the volumes that they use."""
    with Sandboxes(stack) as made:
        yield made


@pytest.fixture(scope="session")
def empty(stack):
    """A volume of 64 MiB that nothing may write to."""
    with Volumes(stack) as made:
        yield made.create("--size", "64M")


@pytest.fixture
def volume(volumes, empty):
    """An empty volume of 64 MiB."""
    return volumes.create("--from", empty.name)
