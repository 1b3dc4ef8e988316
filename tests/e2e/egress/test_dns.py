"""The gateway as a guest's only DNS."""

from egress import dns
from egress.guest import pinned
from egress.upstream import BANNER
from egress.world import DECOY, ECHO_PORT, OTHER, WEB, WEB_V6
from support import run


def test_a_denied_name_is_never_looked_up(vm, world):
    names = ["data.b.test", "data.a.test", "denied.any.test", "any.test"]
    world.zone.records |= {name: [WEB] for name in names}
    vm.allow("a.test", "*.any.test", deny=["denied.any.test"])
    assert [vm.resolve(name) for name in names] == [[]] * 4
    assert vm.statuses("-H", "Host: data.b.test", f"http://{WEB}") == [403]
    assert world.zone.asked == []
    assert vm.allow("*.b.test").resolve("data.b.test") == [WEB]
    assert set(world.zone.asked) == {"data.b.test"}


def test_every_denial_is_nxdomain_and_reaches_no_server(guest, world):
    guest.allow("a.test", "*.any.test")
    disguised = [[b"data", b"x.any", b"test"], [b"a.test"], [b"a", b"test\0data"]]
    for tcp in (False, True):
        for kind in dns.TYPES:
            assert guest.resolve("b.test", kind, tcp=tcp).code == dns.NXDOMAIN
        for labels in disguised:
            assert guest.resolve(labels, tcp=tcp).code == dns.NXDOMAIN
    assert world.zone.asked == []
    assert guest.resolve("A.tEsT").addresses == [WEB]


def test_a_search_list_goes_on_past_a_denial(vm, world):
    vm.allow("a.test")
    assert WEB in vm.sh("LOCALDOMAIN='corp.test test' getent ahostsv4 a")
    assert set(world.zone.asked) == {"a.test"}


MUSL_LOOKUP = """
#include <netdb.h>
#include <stdio.h>

int main(int count, char **words)
{
    struct addrinfo *found;
    char address[64];
    return getaddrinfo(words[1], NULL, NULL, &found) ||
           getnameinfo(found->ai_addr, found->ai_addrlen, address, 64, NULL, 0, NI_NUMERICHOST) ||
           puts(address) < 0;
}
"""


def test_musl_goes_on_through_its_search_list(guest, world, tmp_path):
    """Unlike glibc, it gives up at any answer but NXDOMAIN."""
    run("musl-gcc", "-static", "-x", "c", "-o", tmp_path / "lookup", "-", input=MUSL_LOOKUP)
    with guest.resolv_conf.open("a") as conf:
        conf.write("search corp.test test\noptions ndots:5\n")
    guest.allow("a.test")
    assert [guest.run(tmp_path / "lookup", name).out for name in ("a", "a.test")] == [WEB] * 2
    assert guest.run(tmp_path / "lookup", "b", check=False).code == 1
    assert set(world.zone.asked) == {"a.test"}


def test_there_are_no_ipv6_or_https_records(vm, guest, world):
    world.zone.records["a.test"] = [WEB_V6, WEB]
    guest.allow("a.test")
    for kind in ("AAAA", "HTTPS"):
        assert guest.resolve("a.test", kind) == dns.Reply(dns.NOERROR, False, [])
    assert world.zone.asked == []
    assert vm.allow("a.test").curl("-w", "%{remote_ip}", "http://a.test").out.endswith(WEB)


def test_an_alias_works_and_its_target_is_not_granted(vm, world):
    vm.allow("alias.test")
    assert (vm.resolve("alias.test"), vm.resolve("b.test")) == ([OTHER], [])
    assert vm.statuses("https://alias.test", *pinned("b.test", OTHER), "http://b.test") == [
        200,
        403,
    ]
    assert [(seen.address, seen.headers["Host"]) for seen in world.requests] == [
        (OTHER, "alias.test")
    ]


def test_a_long_answer_comes_by_tcp(vm, guest, world):
    many = [f"203.0.113.{host}" for host in range(100, 200)]
    world.zone.records["a.test"] = many
    assert guest.allow("a.test").resolve("a.test").truncated
    assert vm.allow("a.test").resolve("a.test") == many


def test_a_stale_address_still_works_and_flows_outlive_a_move(vm, guest, world):
    guest.allow(f"a.test:{ECHO_PORT}")
    assert guest.resolve("a.test").addresses == vm.allow("a.test").resolve("a.test") == [WEB]
    held = guest.connect(WEB, ECHO_PORT)
    assert held.recv(100) == BANNER

    world.zone.records["a.test"] = [DECOY]
    assert vm.statuses(*pinned("a.test", WEB), "https://a.test") == [200]
    assert world.requests[0].address == DECOY
    assert guest.allow(f"a.test:{ECHO_PORT}", "b.test").resolve("a.test").addresses == [DECOY]
    held.sendall(b"ping")
    assert held.recv(4) == b"ping"
