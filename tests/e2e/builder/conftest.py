import shutil
import tempfile
from pathlib import Path

import pytest

from builder.native import Builder, unpack_kit


@pytest.fixture(scope="session")
def kit(tmp_path_factory):
    return unpack_kit(tmp_path_factory.mktemp("kit"))


@pytest.fixture
def builders(kit, tmp_path):
    """Each call makes a new Builder."""
    yield lambda **options: Builder(Path(tempfile.mkdtemp(dir=tmp_path)), kit, **options)
    shutil.rmtree(tmp_path)


@pytest.fixture
def builder(builders):
    return builders()
