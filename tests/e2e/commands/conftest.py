import pytest

from commands.processes import Processes


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


@pytest.fixture
def processes(shared_sandbox):
    return Processes(shared_sandbox)
