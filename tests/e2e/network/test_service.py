"""The network service alone, in a namespace of its own. tests/e2e/egress sends the packets."""

import contextlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support import BIN, Namespace, run, wait_until
from support.fault import Fault
from support.grpc_client import Grpc

PROGRAM = BIN / "berth-network"


class Node:
    def __init__(self, home, netns):
        self.home, self.netns = home, netns
        self.settings = {"BERTH_HOME": str(home), "BERTH_FAULT_DIR": str(home)}
        self.settings |= {"BERTH_DNS": "127.0.0.1", "PATH": os.environ["PATH"]}
        self.settings["BERTH_NETWORK_GRPC"] = f"unix://{home}/grpc.sock"
        self.process = self.keeper = self.client = None

    def command(self, flag, **settings):
        return self.netns.run(PROGRAM, *flag.split(), env=self.settings | settings, check=False)

    def start(self):
        self.keeper = self.keeper or subprocess.Popen([BIN / "berth-keeper"], env=self.settings)
        self.process = subprocess.Popen([*self.netns.prefix, PROGRAM], env=self.settings)
        wait_until(lambda: self.command("--check").code == 0, "the service to be ready")
        self.client = Grpc(self.settings["BERTH_NETWORK_GRPC"])
        self.service = self.client.NetworkService
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.client.close()

    def listed(self):
        return {network.network_id for network in self.service.ListNetworks().networks}

    def leftovers(self):
        with open("/proc/self/mountinfo") as mounts:
            pinned = [line for line in mounts if str(self.home) in line]
        return pinned + [
            path for path in self.home.glob("node/*/*") if path.parent.name != "keeper"
        ]


@pytest.fixture
def idle_node(tmp_path_factory):
    with Namespace() as netns:
        made = Node(tmp_path_factory.mktemp("n"), netns)
        yield made
        made.kill()
        if made.keeper:
            made.keeper.terminate()
            assert made.keeper.wait(120) == 0
        assert made.command("--clean").code == 0
        assert made.leftovers() == []
        assert netns.run("nft", "list", "tables").out == ""


@pytest.fixture
def node(idle_node):
    return idle_node.start()


@contextlib.contextmanager
def refused(code, text=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code
    assert text in caught.value.details()


def test_a_namespace_holds_two_taps_and_forwards_nothing(node):
    node.netns.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
    path = node.service.CreateNetwork(network_id="one").namespace_path
    inside = ["nsenter", f"--net={path}"]
    links = json.loads(run(*inside, "ip", "-json", "address").out)
    assert {link["ifname"]: [a["local"] for a in link["addr_info"]] for link in links} == {
        "lo": ["127.0.0.1"],
        "egress": ["169.254.77.1"],
        "control": ["169.254.78.1"],
    }
    assert run(*inside, "ip", "neighbour").out.count("PERMANENT") == 2
    assert run(*inside, "cat", "/proc/sys/net/ipv4/ip_forward").out == "0"
    assert run(*inside, "nft", "list", "ruleset").out.count("policy drop") == 3

    identity = os.stat(path).st_ino
    assert node.service.CreateNetwork(network_id="one").namespace_path == path
    assert os.stat(path).st_ino == identity


def test_many_come_and_go_and_leave_nothing(node):
    def cycle(number):
        node.service.CreateNetwork(network_id=f"n{number}")
        node.service.SetPolicy(network_id=f"n{number}")
        assert f"n{number}" in node.listed()
        for _ in range(2):
            node.service.DeleteNetwork(network_id=f"n{number}")

    def sockets():
        folder = f"/proc/{node.process.pid}/fd"
        return run("find", folder, "-lname", "socket:*", check=False).out.count("\n")

    before = sockets()
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(cycle, range(50)))
    assert (node.listed(), node.leftovers()) == (set(), [])
    wait_until(lambda: sockets() <= before + 1, "sockets to be closed", 30)


def test_bad_requests_name_their_fault(node):
    for bad in ("", "../x", "UPPER", "x" * 65):
        with refused("INVALID_ARGUMENT", "network_id"):
            node.service.CreateNetwork(network_id=bad)
    with refused("NOT_FOUND", "absent"):
        node.service.SetPolicy(network_id="absent")
    node.service.CreateNetwork(network_id="one")
    with refused("INVALID_ARGUMENT", '"a.test:0"'):
        node.service.SetPolicy(network_id="one", policy={"allow": ["a.test:0"]})
    with refused("INVALID_ARGUMENT", "ceiling"):
        node.service.SetPolicy(network_id="one", ceilings=[{"deny": ["a.*.test"]}])


@pytest.mark.parametrize("action", ["fail", "kill"])
def test_a_create_or_delete_that_is_cut_short_leaves_nothing_hidden(node, action):
    def interrupt(step, call):
        with Fault(node.home, step, action), pytest.raises(grpc.RpcError):
            call(network_id="cut")
        if action == "kill":
            node.kill()
            node.start()

    node.service.CreateNetwork(network_id="kept")
    interrupt("network.pin", node.service.CreateNetwork)
    assert node.listed() == {"kept"}

    node.service.CreateNetwork(network_id="cut")
    node.service.SetPolicy(network_id="cut")
    interrupt("network.unpin", node.service.DeleteNetwork)
    assert node.listed() == {"kept", "cut"}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("BERTH_DNS", "dns.test"),
        ("BERTH_PRIVATE_RANGES", "10.0.0.1/8"),
        ("BERTH_UPSTREAM_CA", "/dev/null"),
        ("BERTH_EGRESS_CONNECTIONS", "0"),
        ("HTTPS_PROXY", "socks5://me:hunter2@127.0.0.1"),
    ],
)
def test_a_wrong_setting_stops_the_service_by_name(idle_node, key, value):
    result = idle_node.command("", **{key: value})
    assert result.code != 0
    assert key in result.err
    assert "hunter2" not in result.err
