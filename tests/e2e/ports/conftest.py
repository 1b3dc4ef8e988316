import pytest

from ports.visitor import WEB, Site, start_servers, trust
from support import Sandboxes


@pytest.fixture(scope="session")
def exports(stack):
    return stack.exports()


@pytest.fixture(scope="session")
def served(stack):
    """A sandbox that runs guest_server.py. Tests leave it running."""
    with Sandboxes(stack) as made:
        sandbox = made.create()
        start_servers(sandbox)
        yield sandbox


@pytest.fixture(scope="session")
def site_of(exports):
    context = trust(exports["SSL_CERT_FILE"])

    def site_of(sandbox, port, key=None):
        return Site(f"https://{port}-{sandbox}.{exports['E2B_DOMAIN']}", context, key)

    return site_of


@pytest.fixture
def expose(stack, served):
    """Exposes a port of `served` for one test, and returns the API's answer."""

    def expose(port=WEB, **fields):
        return stack.http.put(f"{served.path}/ports/{port}", fields).json

    yield expose
    for each in stack.http.get(f"{served.path}/ports").json["ports"]:
        stack.http.delete(f"{served.path}/ports/{each['port']}")


@pytest.fixture
def site(served, expose, site_of):
    """The web server, in public."""
    expose(public=True)
    return site_of(served, WEB)
