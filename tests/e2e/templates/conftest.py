import pytest

from templates.ordinary import write_context


@pytest.fixture
def context(tmp_path):
    """Each call writes a Dockerfile into one folder with the ordinary context, and returns that."""
    folder = write_context(tmp_path / "context", "")

    def write(dockerfile):
        (folder / "Dockerfile").write_bytes(dockerfile.encode())
        return folder

    return write
