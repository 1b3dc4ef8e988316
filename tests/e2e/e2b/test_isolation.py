"""The fixtures keep the SDK away from the internet, and each version apart from the other."""

from pathlib import Path

from support import run


def test_the_sdk_has_no_route_out(e2b, stack, sdk_version):
    assert {link["ifname"] for link in run("ip", "-json", "link").json} == {"lo", "world"}
    assert run("ip", "route", "show", "default").out == ""
    assert Path(e2b.__file__).parents[1].name == sdk_version
    assert e2b.ConnectionConfig().api_key == stack.key
