"""A stack inside a world of our own. Nothing that these tests send can leave it."""

import contextlib
import os

import pytest

from egress.guest import Guest, Vault
from egress.stand_in import StandIn
from egress.world import World
from support import Sandboxes, Stack


@pytest.fixture(scope="session")
def egress_world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world")) as made:
        yield made


@pytest.fixture(scope="session")
def egress_stack(egress_world):
    # A kept home saves making the base again, but its services must move into this world.
    home = os.environ.get("BERTH_TEST_HOME")
    made = Stack(egress_world.settings, netns=egress_world.node, home=home and f"{home}-egress")
    if not home:
        with made:
            yield made
        return
    try:
        made.up()
        yield made
    finally:
        made.down("--discard")


@pytest.fixture(scope="module")
def stack(egress_stack):
    return egress_stack


@pytest.fixture
def world(egress_world):
    """The servers, with nothing received yet."""
    egress_world.reset()
    return egress_world


@pytest.fixture
def stand_ins(stack, world, tmp_path):
    """Each call makes a StandIn, which has no policy yet."""
    with contextlib.ExitStack() as made:
        yield lambda: made.enter_context(StandIn(stack, tmp_path))


@pytest.fixture
def guest(stand_ins):
    return stand_ins()


@pytest.fixture(scope="session")
def egress_vm(egress_stack):
    with Sandboxes(egress_stack) as made:
        yield Guest(egress_stack, made.create().id)


@pytest.fixture
def vm(egress_vm, world):
    """A real guest that tests share. It has whatever policy the last one left."""
    return egress_vm


@pytest.fixture
def vault(stack):
    with Vault(stack) as made:
        yield made
