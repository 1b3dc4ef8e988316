import pytest

from mtls.host import Host
from support.authority import Authority


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def stack(authority):
    with Host(authority) as host:
        yield host
