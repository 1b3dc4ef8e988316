"""No change to the protos may break a client of the last release."""

import shutil

import pytest

from support import ROOT, run


def protos(*args):
    return run(ROOT / "scripts/protos", *args, check=False)


@pytest.fixture
def changed(tmp_path):
    """Returns a copy of the protos with one edit to network.proto."""

    def change(old, new):
        copy = shutil.copytree(ROOT / "protos", tmp_path / "protos")
        file = copy / "berth/v1/network.proto"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
        return copy

    return change


def test_the_protos_break_nothing_that_was_released():
    result = protos("check")
    assert result.code == 0, result.out + result.err


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("string namespace_path = 2;", "", "namespace_path"),
        ("namespace_path = 2;", "namespace_path = 999;", "namespace_path"),
        ("string namespace_path", "bytes namespace_path", "namespace_path"),
        ("namespace_path", "path", "namespace_path"),
        ("rpc DeleteNetwork", "rpc RemoveNetwork", "DeleteNetwork"),
        ("returns (Network)", "returns (stream Network)", "CreateNetwork"),
    ],
)
def test_a_breaking_change_fails_until_it_is_released(changed, old, new, named):
    copy = changed(old, new)
    result = protos("check", copy)
    assert result.code != 0
    assert named in result.out
    assert protos("release", copy).code == protos("check", copy).code == 0


def test_an_addition_passes(changed):
    added = "service Added { rpc Add(Empty) returns (Empty); }\nmessage Network { bool added = 999;"
    assert protos("check", changed("message Network {", added)).code == 0
