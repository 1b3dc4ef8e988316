"""What the kernel lets out of a sandbox's namespace, with or without a gateway."""

import errno
import socket

import pytest

from egress import dns
from egress.stand_in import GATEWAY_IP
from egress.world import DNS, ECHO_PORT, NODE, OPENED, PRIVATE, WEB
from support import run

CONTROL_HOST_IP, CONTROL_GUEST_IP, AGENT_PORT = "169.254.78.1", "169.254.78.2", 7071
FORGED_IP = "169.254.77.9"


def counter(guest, protocol, name):
    """One of the kernel's counters for the sandbox's namespace."""
    text = run("nsenter", f"--net={guest.namespace_path}", "cat", "/proc/net/snmp").out
    names, values = (line.split() for line in text.splitlines() if line.startswith(f"{protocol}:"))
    return int(values[names.index(name)])


def test_with_no_policy_or_no_rule_connections_are_refused(guest, world):
    with pytest.raises(ConnectionRefusedError):
        guest.resolve("a.test")
    for prepare in (lambda: None, guest.allow):
        prepare()
        with pytest.raises(ConnectionRefusedError):
            guest.connect(WEB, 80)
    assert guest.find_gateway() is None
    assert guest.resolve("a.test").code == dns.NXDOMAIN
    assert (world.connections, world.zone.asked) == ([], [])

    assert guest.allow("a.test").fetch("http://a.test")[0] == 200
    guest.allow()
    with pytest.raises(ConnectionRefusedError):
        guest.connect(WEB, 80)


def test_other_udp_and_icmp_are_refused_every_time(guest, world):
    guest.allow("*")
    guest.netns.run("sh", "-c", "echo 0 0 >/proc/sys/net/ipv4/ping_group_range")
    ping = b"\x08" + bytes(7)
    with world.internet.call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM) as far:
        far.bind((WEB, 443))
        for protocol in [socket.IPPROTO_UDP] * 20 + [socket.IPPROTO_ICMP]:
            sock = guest.socket(socket.AF_INET, socket.SOCK_DGRAM, protocol)
            sock.connect((WEB, 443))
            sock.send(ping)
            with pytest.raises(OSError, match=f"Errno {errno.EHOSTUNREACH}"):
                sock.recv(100)

        with world.node.call(socket.socket, socket.AF_INET, socket.SOCK_DGRAM) as control:
            control.sendto(b"control", (WEB, 443))
        far.settimeout(60)
        assert far.recv(100) == b"control"


def test_dns_is_answered_at_any_address_and_by_nobody_else(guest, world):
    guest.allow("a.test")
    for tcp in (False, True):
        assert guest.resolve("b.test", server=DNS, tcp=tcp).code == dns.NXDOMAIN
        assert guest.resolve("a.test", server=DNS, tcp=tcp).addresses == [WEB]
    assert set(world.zone.asked) == {"a.test"}


def test_a_forged_source_is_dropped(guest, world):
    guest.allow("a.test", "b.test")
    guest.netns.run("ip", "address", "add", f"{FORGED_IP}/32", "dev", "egress")
    forged = guest.socket(socket.AF_INET, socket.SOCK_DGRAM)
    forged.bind((FORGED_IP, 0))
    forged.sendto(dns.build_query("b.test"), (GATEWAY_IP, 53))
    assert guest.resolve("a.test").addresses == [WEB]
    assert set(world.zone.asked) == {"a.test"}
    assert counter(guest, "Udp", "InDatagrams") == 1


def test_the_control_link_carries_only_what_the_host_opens(guest):
    guest.allow("*")
    guest.plug("control", CONTROL_HOST_IP, CONTROL_GUEST_IP)
    for source_port in (0, AGENT_PORT):
        with guest.socket() as sock:
            sock.bind((CONTROL_GUEST_IP, source_port))
            sock.setblocking(False)
            assert sock.connect_ex((CONTROL_HOST_IP, 53)) == errno.EINPROGRESS
    assert counter(guest, "Tcp", "InSegs") == 0

    agent = guest.socket()
    agent.bind((CONTROL_GUEST_IP, AGENT_PORT))
    agent.listen()
    dial = f"echo hello >/dev/tcp/{CONTROL_GUEST_IP}/{AGENT_PORT}"
    run("nsenter", f"--net={guest.namespace_path}", "bash", "-c", dial)
    with agent.accept()[0] as accepted:
        assert accepted.recv(100) == b"hello\n"


def test_the_gateway_is_confined(guest):
    guest.allow("a.test").fetch("http://a.test")
    status = guest.gateway_status()
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)
    assert "0" not in status["Uid"].split()


def test_the_kernel_closes_private_addresses_to_a_gateways_uid(guest, world):
    uid = guest.allow("a.test").gateway_status()["Uid"].split()[0]

    def reaches(user, address):
        as_user = ["setpriv", f"--reuid={user}", "--clear-groups", f"--regid={user}"]
        dial = f": </dev/tcp/{address}/{ECHO_PORT}"
        return world.node.run(*as_user, "bash", "-c", dial, check=False).code == 0

    with world.node.call(socket.create_server, ("", ECHO_PORT)):
        for address in (PRIVATE, NODE, "127.0.0.1"):
            assert not reaches(uid, address)
            assert reaches(65534, address)
        assert reaches(uid, WEB)
        assert reaches(uid, OPENED)
