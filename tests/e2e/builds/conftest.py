"""This area's stack is in a world of our own, which has registries and no route out."""

import pytest

from builds.registries import BASIC, IMAGES, ISSUER, PASSWORD, USER, Registries
from egress.world import World
from support import Stack


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world")) as made:
        Registries(made, tmp_path_factory.mktemp("registries")).push("1", *IMAGES)
        yield made


@pytest.fixture(scope="session")
def stack(world):
    with Stack(world.settings | {"BERTH_WARM_POOL": 0}, netns=world.node) as made:
        login = ["--host", BASIC, "--host", ISSUER, "--basic", USER]
        made.berth("secret", "set", "login", *login, input=PASSWORD)
        yield made
