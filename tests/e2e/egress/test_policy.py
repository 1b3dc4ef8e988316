"""Each kind of rule, met by root in a real guest, and judged by what the servers received."""

import contextlib
import socket
import ssl

import pytest

from egress.guest import OWN_TRUST, hosts, pinned
from egress.upstream import BANNER, Server, Web
from egress.world import DECOY, DNS, ECHO_PORT, NODE, OPENED, OTHER, PRIVATE, WEB

WORLD_TRUST = "/tmp/world.pem"
HOLD_EVENTS = "curl -sN --cacert %s %s; echo ended $?"
HOLD_ECHO = f"exec 3<>/dev/tcp/%s/{ECHO_PORT}; cat <&0 >&3 & cat <&3; echo ended $?; kill $!"


@pytest.fixture
def ceilings(stack):
    """Each call sets the ceiling of the default "project" or "org"."""
    org = stack.http.get("/v1/projects/default").json["org"]
    paths = {"project": "/v1/projects/default", "org": f"/v1/orgs/{org}"}
    yield lambda level, **ceiling: stack.http.patch(paths[level], {"ceiling": ceiling})
    for path in paths.values():
        stack.http.patch(path, {"ceiling": {}})


def test_no_rule_means_no_network(vm, world):
    vm.allow()
    assert vm.statuses("http://a.test", f"http://{WEB}", f"https://{WEB}") == [0, 0, 0]
    assert not vm.is_greeted(WEB)
    assert (world.connections, world.zone.asked) == ([], [])
    assert vm.allow("a.test").statuses("http://a.test", "https://a.test") == [200, 200]


def test_a_network_that_was_closed_opens_in_full(guest):
    for _ in range(2):
        sock = guest.allow().allow().allow(f"{WEB}:{ECHO_PORT}").connect(WEB, ECHO_PORT)
        assert sock.recv(100) == BANNER
        sock.sendall(b"ping")
        assert sock.recv(4) == b"ping"


def test_a_name_matches_whole_and_in_any_spelling(vm, world):
    vm.allow("A.test.")
    assert vm.statuses("https://A.TEST.", "http://a.TEST.:80") == [200, 200]
    assert hosts(world) == ["a.test", "a.test"]

    world.reset()
    for name in ("xa.test", "sub.a.test"):
        assert vm.statuses(*pinned(name, WEB), f"http://{name}", f"https://{name}") == [403, 0]
    assert (world.connections, world.zone.asked) == ([], [])
    assert vm.allow("xa.test").statuses("http://xa.test", "https://xa.test") == [200, 200]


def test_a_name_with_odd_bytes_is_not_the_name(guest, world):
    guest.allow("a.test", "*.a.test")
    for host in (b"b.test\0.a.test", b"a.test\0", b"[a.test]", b"a.test..", b"b.test/.a.test"):
        sock = guest.connect(WEB, 80)
        sock.sendall(b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % host)
        assert sock.recv(12) == b"HTTP/1.1 400", host

    def first_record(name):
        """The type of the reply to a hello for a name of 9 bytes."""
        outgoing = ssl.MemoryBIO()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
            ssl.MemoryBIO(), outgoing, server_hostname="x" * 9
        )
        with contextlib.suppress(ssl.SSLWantReadError):
            tls.do_handshake()
        sock = guest.connect(WEB, 443)
        sock.sendall(outgoing.read().replace(b"x" * 9, name))
        return {b"\x15": "alert", b"\x16": "handshake"}[sock.recv(1)]

    assert [first_record(name) for name in (b"a.test\0xx", b"x\0.a.test")] == ["alert"] * 2
    assert (world.connections, world.zone.asked) == ([], [])
    assert first_record(b"xx.A.test") == "handshake"


def test_a_wildcard_covers_only_what_is_under_it(vm, world):
    vm.allow("*.a.test")
    addresses = [*pinned("a.test", WEB), *pinned("xa.test", WEB)]
    urls = ["https://sub.a.test", "http://a.test", "http://xa.test"]
    assert vm.statuses(*addresses, *urls) == [200, 403, 403]
    assert hosts(world) == ["sub.a.test"]


def test_the_gateway_dials_the_name_and_not_the_guests_address(vm, world):
    vm.write(WORLD_TRUST, world.authority.certificate.read_bytes())
    decoyed = pinned("a.test", DECOY)
    assert vm.allow("a.test").statuses(*decoyed, "http://a.test", "https://a.test") == [200, 200]
    vm.allow("passthrough a.test")
    assert vm.statuses(*decoyed, "https://a.test", trusting=WORLD_TRUST) == [200]
    assert {address for address, _ in world.connections} == {WEB}
    assert vm.allow(DECOY).statuses(f"http://{DECOY}") == [200]
    assert world.requests[-1].address == DECOY


def test_a_site_that_shares_an_allowed_address_stays_closed(vm, world):
    vm.allow("a.test")
    assert vm.resolve("a.test") == [WEB]
    urls = ["https://shared.test", "http://shared.test", f"http://{WEB}", f"https://{WEB}"]
    assert vm.statuses("-k", *pinned("shared.test", WEB), *urls) == [0, 403, 403, 0]
    fronting = ["-H", "Host: shared.test", "https://a.test", "http://a.test"]
    for version in ("--http1.1", "--http2"):
        assert vm.statuses(version, *fronting) == [421, 403]
    assert world.connections == []

    vm.allow("a.test", "shared.test")
    assert vm.statuses(*fronting, "https://shared.test") == [421, 200, 200]
    assert [seen.port for seen in world.requests] == [80, 443]


def test_a_leaf_has_one_name(guest):
    guest.allow("*.a.test", "b.test")
    leaf = guest.connect_tls(WEB, "sub.a.test").getpeercert()
    assert leaf["subjectAltName"] == (("DNS", "sub.a.test"),)


def test_a_name_cannot_lead_inward(vm, world):
    world.serve(world.node.call(Server, world, ("", 80), Web))
    vm.allow("*", "a.test", f"{PRIVATE}/32", f"{NODE}/32")
    assert vm.resolve("a.test") == [WEB]
    for inward in (PRIVATE, f"::ffff:{PRIVATE}", NODE, "127.0.0.1"):
        world.zone.records["a.test"] = [inward]
        assert vm.statuses(*pinned("a.test", WEB), "http://a.test") == [403], inward
    assert vm.resolve("private.test") == []
    assert not vm.is_greeted(PRIVATE)
    assert vm.statuses(f"http://{PRIVATE}", f"http://{NODE}") == [403, 403]
    assert world.connections == []

    assert vm.statuses("https://opened.test") == [200]
    assert world.requests[0].address == OPENED
    for address in (PRIVATE, NODE):
        assert "hello" in world.node.run("curl", "--noproxy", "*", address).out


def test_a_raw_port_needs_an_address_that_the_gateway_gave(vm, world):
    world.zone.records["raw.any.test"] = [DECOY]
    vm.allow("raw.any.test")
    assert not vm.is_greeted("raw.any.test")
    vm.allow(f"raw.any.test:{ECHO_PORT}")
    assert not vm.is_greeted(OTHER)
    assert vm.statuses("http://raw.any.test") == [403]
    assert world.connections == []
    assert vm.is_greeted("raw.any.test")
    assert world.connections == [(DECOY, ECHO_PORT)]


def test_a_range_opens_its_addresses_and_ports_and_no_name(vm, world):
    vm.allow(f"{WEB}/31:{ECHO_PORT}")
    assert [vm.is_greeted(host) for host in (WEB, OTHER, DECOY)] == [True, True, False]
    assert vm.statuses(f"http://{WEB}", "http://a.test") == [403, 0]
    assert world.connections == [(WEB, ECHO_PORT), (OTHER, ECHO_PORT)]
    assert world.zone.asked == []


def test_tls_without_a_name_needs_a_range(vm, world):
    assert vm.allow("*").statuses("-k", f"https://{WEB}") == [0]
    assert world.connections == []
    assert vm.allow(f"{WEB}:443").statuses("-k", f"https://{WEB}") == [200]


def test_datagrams_and_ipv6_go_nowhere(vm, world):
    vm.allow("*")
    with world.internet.call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM) as far:
        far.bind((WEB, 443))
        script = f"exec 3<>/dev/udp/{WEB}/443; echo quic >&3; head -c1 <&3"
        assert "No route to host" in vm.exec("bash", "-c", script, check=False).err
        world.node.run("bash", "-c", f"echo control >/dev/udp/{WEB}/443")
        far.settimeout(60)
        assert far.recv(100) == b"control\n"
    assert vm.sh("ip -6 route show default") == ""


def test_root_gains_nothing_by_changing_its_own_network(vm, world):
    vm.allow("a.test")
    script = f"""
        device=$(ip -o route show default | grep -Po 'dev \\K\\S+')
        ip address add {NODE}/24 dev $device
        cp /etc/resolv.conf /tmp/resolv.conf
        echo nameserver {DNS} >/etc/resolv.conf
        ip route add {DNS} via $(ip -o route show default | cut -d' ' -f3)
        curl -s --max-time 2 --interface {NODE} -H 'Host: a.test' http://{WEB}/forged
        ip address delete {NODE}/24 dev $device
        ip route delete {DNS}
        curl -s http://b.test http://a.test
        cp /tmp/resolv.conf /etc/resolv.conf
    """
    assert vm.sh(script) == "hello from a.test"
    assert [seen.target for seen in world.requests] == ["/"]
    assert set(world.zone.asked) == {"a.test"}


def test_methods_and_paths_are_judged_on_each_request(vm, world):
    vm.allow("GET https://a.test/v1/*")
    paths = ["/v1/a", "/v2/a", "/v1x", "/v1/b?to=/v2"]
    for version in ("--http1.1", "--http2"):
        urls = [f"https://a.test{path}" for path in paths]
        assert vm.statuses(version, *urls, "http://a.test/v1/a") == [200, 403, 403, 200, 403]
    assert vm.statuses("-X", "DELETE", "https://a.test/v1/a") == [403]
    assert [seen.target for seen in world.requests] == ["/v1/a", "/v1/b?to=/v2"] * 2

    vm.curl("-H", "X-HTTP-Method-Override: DELETE", "https://a.test/v1/a")
    assert world.requests[-1].headers["X-HTTP-Method-Override"] is None
    assert vm.allow("DELETE https://a.test").statuses("-X", "DELETE", "https://a.test/v1/a") == [
        200
    ]


def test_dot_segments_are_refused_under_a_path_rule(vm, world):
    dots = ["..", "%2e%2e", ".%2E", "%252e%252e", "..;", "x%2f..%2f..", "x%5c..%5c.."]
    urls = [f"https://a.test/v1/{segment}/admin" for segment in dots]
    assert vm.allow("https://a.test/v1/*").statuses(*urls) == [400] * len(dots)
    assert world.connections == []
    assert vm.allow("a.test").statuses(*urls) == [200] * len(dots)


def test_deny_wins(vm, world):
    allowed = ["*", f"b.test:{ECHO_PORT}"]
    urls = ["http://b.test", "https://b.test", "http://sub.a.test", "http://a.test"]
    vm.allow(*allowed, deny=["b.test", "*.a.test"])
    addresses = [*pinned("b.test", OTHER), *pinned("sub.a.test", WEB)]
    assert vm.statuses(*addresses, *urls) == [403, 0, 403, 200]
    assert not vm.is_greeted("b.test")
    vm.allow(*allowed, deny=[f"{OTHER}/32"])
    assert vm.statuses(*pinned("b.test", WEB), *urls[:2]) == [403, 403]
    assert not vm.is_greeted(OTHER)
    assert world.connections == [(WEB, 80)]
    assert vm.allow(*allowed).statuses(*urls) == [200] * 4
    assert vm.is_greeted("b.test")


def test_a_denied_path_is_denied_in_every_spelling(vm, world):
    paths = ["/admin/x", "/%61dmin/x", "/ADMIN/x", "//admin/x", "/admin;a/x", "/admin%2fx", "/x"]
    vm.allow("a.test", deny=["https://a.test/admin/*"])
    assert vm.statuses(*(f"https://a.test{path}" for path in paths)) == [403] * 6 + [200]
    assert [seen.target for seen in world.requests] == ["/x"]


def test_a_denied_path_is_denied_under_either_scheme(guest, world):
    urls = [
        f"{scheme}://a.test{path}" for path in ("/admin/x", "/x") for scheme in ("http", "https")
    ]
    deny = {"deny": ["https://a.test/admin/*"]}
    for policy in (deny, {"ceilings": [deny]}):
        guest.allow("a.test", **policy)
        assert [guest.fetch(url)[0] for url in urls] == [403, 403, 200, 200]
    assert {seen.target for seen in world.requests} == {"/x"}


def test_passthrough_shows_the_servers_own_certificate(vm, world):
    vm.write(WORLD_TRUST, world.authority.certificate.read_bytes())
    vm.allow("passthrough a.test", "b.test")
    urls = [*pinned("shared.test", WEB), "https://a.test", "https://b.test", "https://shared.test"]
    assert vm.statuses(*urls, trusting=WORLD_TRUST) == [200, 0, 0]
    assert vm.statuses(*urls) == [0, 200, 0]
    assert hosts(world) == ["a.test", "b.test"]


def test_every_ceiling_applies(vm, world, ceilings):
    names = ["a.test", "b.test", "shared.test"]
    urls = [word for name in names for word in (*pinned(name, WEB), f"http://{name}")]
    assert vm.allow("*", f"{WEB}/32").statuses(*urls) == [200, 200, 200]
    world.reset()
    ceilings("org", allow=["a.test", "b.test"])
    assert vm.statuses(*urls) == [200, 200, 403]
    ceilings("project", deny=["b.test"])
    assert vm.statuses(*urls, "-k", f"https://{WEB}") == [200, 403, 403, 0]
    assert not vm.is_greeted(WEB)
    assert "ceiling" in vm.fetch(*urls[-5:])[1]
    assert hosts(world) == ["a.test", "b.test", "a.test"]
    assert "shared.test" not in world.zone.asked

    vm.allow("passthrough a.test")
    assert vm.statuses("-k", "-H", "Host: shared.test", "https://a.test") == [421]
    assert vm.allow("xa.test").statuses(*urls) == [403, 403, 403]


def test_a_change_cuts_the_flows_that_it_no_longer_allows(vm, world):
    vm.write(WORLD_TRUST, world.authority.certificate.read_bytes())
    kept = f"a.test:{ECHO_PORT}"
    vm.allow(kept, f"b.test:{ECHO_PORT}", "b.test", "passthrough a.test")
    scripts = [
        HOLD_ECHO % "a.test",
        HOLD_ECHO % "b.test",
        HOLD_EVENTS % (OWN_TRUST, "--http1.1 https://b.test/events"),
        HOLD_EVENTS % (OWN_TRUST, "--http2 https://b.test/events"),
        HOLD_EVENTS % (WORLD_TRUST, "https://a.test/events"),
    ]
    with contextlib.ExitStack() as held:
        survivor, *doomed = (held.enter_context(vm.running(script)) for script in scripts)
        for flow in (survivor, *doomed):
            assert flow.stdout.readline() in (BANNER, b"data: first\n")
        vm.allow(kept)
        for flow in doomed:
            ending = next(line for line in flow.stdout if line.startswith(b"ended"))
            assert ending != b"ended 0\n"
        survivor.stdin.write(b"still here\n")
        survivor.stdin.flush()
        assert survivor.stdout.readline() == b"still here\n"


def test_a_malformed_rule_is_refused_and_changes_nothing(stack, vm):
    vm.allow("a.test")
    for rule, fault in [
        ("a.*.test", "wildcard"),
        ("a.test:70000", "port"),
        ("10.0.0.1/8", "bits set"),
        ("a.test/v1", "scheme"),
        ("https://a.test/../x", "dot segment"),
        ("bücher.test", "ASCII"),
    ]:
        assert fault in stack.berth("policy", vm, "--allow", rule, check=False).err
    assert vm.statuses("http://a.test") == [200]
