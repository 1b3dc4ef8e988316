import pytest

from operations.monitor import Monitor
from operations.programs import Programs
from operations.stores import Stores
from support import SERVICES, Minio, Stack


@pytest.fixture(scope="session")
def stores():
    servers = Stores()
    yield servers
    servers.destroy()


@pytest.fixture(scope="session")
def minio():
    with Minio(tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def monitors():
    return {name: Monitor() for name in SERVICES}


@pytest.fixture(scope="session")
def stack(stores, minio, monitors):
    """One whose three stores are outside it, and reached by TLS."""
    settings = {f"BERTH_{name.upper()}_MONITOR_LISTEN": at.address for name, at in monitors.items()}
    settings |= {
        "BERTH_DATABASE_URL": stores.database_url(),
        "BERTH_REDIS_URL": stores.redis_url(),
        "BERTH_STORE_URL": minio.store_url(),
        "BERTH_WARM_POOL": 1,
    }
    with Stack(settings) as running:
        yield running


@pytest.fixture
def programs(stores):
    with Programs(stores) as started:
        yield started
