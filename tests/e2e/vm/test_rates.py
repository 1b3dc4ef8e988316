"""The node's rate limits. Each load is 16 seconds' worth, of which one is in the bucket."""

import socket
import time
from pathlib import Path

import pytest

from support import Namespace, wait_until

pytestmark = pytest.mark.drivers("firecracker")

FRAMES, FRAME_BYTES = 32, 1000
RECEIVED, SENT = 0, 8  # columns of /proc/net/dev
# To the guest's address, of a type that is kept for experiments.
HEADER = bytes.fromhex("02be00004d02 02be00004d01 88b5")


def small_reads(machine):
    machine.sh("dd if=/dev/vdb of=/dev/null iflag=direct bs=512; " * 4)


def large_reads(machine):
    machine.sh("dd if=/dev/vda of=/dev/null iflag=direct bs=256K count=32")


def cross_the_tap(machine, column, send):
    """A tap counts a frame when the VMM reads or writes it, whatever the firewall then does."""

    def count():
        table = Path(f"/proc/{machine.pid}/net/dev").read_text()
        return int(table.partition("egress:")[2].split()[column])

    wanted = count() + FRAMES * FRAME_BYTES
    send()
    wait_until(lambda: count() >= wanted, "the frames to cross")


def frames_out(machine):
    script = f"""for _ in {{1..{FRAMES}}}; do
        printf %{FRAME_BYTES}s >/dev/udp/169.254.77.1/9
    done"""
    cross_the_tap(machine, RECEIVED, lambda: machine.sh(script))


def frames_in(machine):
    def send():
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
            for _ in range(FRAMES):
                link.sendto(HEADER + bytes(FRAME_BYTES), ("egress", 0))

    cross_the_tap(machine, SENT, lambda: Namespace.at(machine.network.namespace_path).call(send))


def seconds(load, machine):
    started = time.monotonic()
    load(machine)
    return time.monotonic() - started


@pytest.mark.parametrize(
    ("key", "rate", "loads"),
    [
        ("BERTH_DISK_IOPS", "2", [small_reads]),
        ("BERTH_DISK_BANDWIDTH", "512K", [large_reads]),
        ("BERTH_LINK_BANDWIDTH", "2K", [frames_out, frames_in]),
    ],
    ids=["operations", "disk", "link"],
)
def test_a_guest_is_held_to_the_nodes_rate(node, machines, key, rate, loads):
    node.env[key] = rate
    try:
        node.crash("vm")
        limited = machines().restore()
    finally:
        del node.env[key]
        node.crash("vm")
    unlimited = machines().restore()
    for load in loads:
        free, held = seconds(load, unlimited), seconds(load, limited)
        print(f"{load.__name__}: {free:.1f} s without the limit, and {held:.1f} s with it")
        assert held > max(13, free)
