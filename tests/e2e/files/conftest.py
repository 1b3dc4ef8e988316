import secrets

import pytest


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


@pytest.fixture
def folder(box):
    """A path in the sandbox that no other test uses. It does not exist yet."""
    return f"/srv/{secrets.token_hex(4)}"
