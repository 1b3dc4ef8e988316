import pytest

from vault.service import Guest, Postgres, Vault


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.destroy()


@pytest.fixture(scope="session")
def vault(postgres):
    """Two replicas that tests share."""
    with Vault(postgres) as shared:
        shared.start()
        shared.start()
        yield shared


@pytest.fixture
def own_vault(postgres):
    """One with no replica yet, for a test that stops or breaks it."""
    with Vault(postgres) as own:
        yield own


@pytest.fixture
def guest(vault):
    return Guest(vault.replicas[0])
