"""The keeper, over its own socket."""

import io
import os
import shutil
import signal
import socket
import tarfile
from pathlib import Path

import pytest

from support import BIN, run
from vm.node import MIB, new_id

SHELL = str(Path("/bin/sh").resolve())


class Keeper:
    """Its children are gateways, which the vm service leaves alone."""

    def __init__(self, node):
        self.path = str(node.top / "run/keeper/keeper.sock")
        self.request_type = node.clients["vm"].message("KeeperRequest")
        self.reply_type = node.clients["vm"].message("KeeperReply")
        self.name = new_id()

    def pack(self, verb, **spec):
        child = {"role": "ROLE_GATEWAY", "name": self.name, "libraries": True} | spec
        return self.request_type(verb=f"VERB_{verb}", child=child).SerializeToString()

    def send(self, packet, fds=()):
        """Returns the first reply."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.settimeout(120)
            connection.connect(self.path)
            socket.send_fds(connection, [packet], fds)
            return self.reply_type.FromString(connection.recv(1 << 16))

    def ask(self, verb, fds=(), **spec):
        return self.send(self.pack(verb, **spec), fds)


@pytest.fixture
def keeper(node):
    made = Keeper(node)
    yield made
    made.ask("STOP")


def test_a_child_starts_once_and_gets_its_descriptors(keeper):
    read_end, write_end = os.pipe()
    with os.fdopen(read_end) as given, os.fdopen(write_end, "w") as sender:
        argv = [SHELL, "-c", 'read -r word <&3; echo "$word $A $$"; exit 7']
        first = keeper.ask("START", [given.fileno()], argv=argv, env=["A=b"]).child
        assert keeper.ask("START", argv=argv).child.pid == first.pid
        sender.write("hello\n")
    ended = keeper.ask("WATCH").child
    assert (ended.pid, ended.status, ended.output) == (first.pid, 7, b"hello b 1\n")
    assert keeper.ask("START", argv=argv).child.pid != first.pid
    assert keeper.ask("STOP").done
    assert not keeper.ask("LIST").HasField("child")


def test_a_program_under_a_private_folder_runs(node, keeper):
    program = shutil.copy(SHELL, node.home)
    keeper.ask("START", argv=[program, "-c", "echo /*"])
    assert b"/bin" in keeper.ask("WATCH").child.output.split()


def test_only_the_end_of_a_flood_is_kept(keeper):
    script = 'i=0; while [ $i -lt 300 ]; do printf "%01000d" 0; i=$((i+1)); done; echo end'
    keeper.ask("START", argv=[SHELL, "-c", script])
    assert keeper.ask("WATCH").child.output == b"end\n".rjust(8192, b"0")


def test_a_child_that_says_its_farewell_is_ended(keeper):
    script = "printf good; printf bye; while :; do :; done"
    keeper.ask("START", argv=[SHELL, "-c", script], farewell="goodbye", cpu_millis=50)
    ended = keeper.ask("WATCH").child
    assert (ended.status, ended.signal, ended.output) == (0, 0, b"goodbye")


def test_a_jailer_is_told_its_uid_and_hung_up_on_when_the_keeper_dies(node, keeper):
    """Like a jailer, setpriv changes uid, after which the kernel would not end it."""
    read_end, write_end = os.pipe()
    script = 'trap "echo hung up >&3; exit" HUP; echo "$0" >&3; while :; do :; done'
    argv = ["/usr/bin/setpriv", "--reuid", "{uid}", "/sh", "-c", script, "{uid}"]
    mounts = [{"source": SHELL, "target": "/sh"}]
    spec = {"argv": argv, "mounts": mounts, "jailer": True, "cpu_millis": 50}
    child = keeper.ask("START", [write_end], **spec).child
    os.close(write_end)
    with os.fdopen(read_end) as said:
        assert said.readline() == f"{child.uid}\n"
        node.stop("keeper", signal.SIGKILL)
        try:
            assert said.readline() == "hung up\n"
        finally:
            node.start("keeper")


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ({"argv": ["sh"]}, "absolute"),
        ({"argv": ["/absent"]}, "/absent"),
        ({"argv": [SHELL], "name": "../x"}, "name"),
        ({"argv": [SHELL], "role": "ROLE_UNSPECIFIED"}, "role"),
        ({"argv": [SHELL], "farewell": "x" * 64}, "farewell"),
        ({"argv": [SHELL], "libraries": False}, "No such file"),
        ({"argv": [SHELL], "network_namespace": "/absent"}, "network namespace"),
    ],
)
def test_a_child_that_cannot_start_says_why_and_leaves_nothing(node, keeper, spec, text):
    assert text in keeper.ask("START", **spec).error_message
    assert not keeper.ask("LIST").HasField("child")
    assert not node.vmm_pids()


def test_a_malformed_request_is_refused(keeper):
    assert "malformed" in keeper.send(b"\xff\xff\xff").error_message
    assert keeper.ask("LIST").done


# Runs the keeper as a container would, at the top of a cgroup namespace that has processes in it.
CONTAINER = """
set -e; mkdir /k /sys/fs/cgroup/box; tar -xC /k
echo '+memory +cpu +pids' > /sys/fs/cgroup/cgroup.subtree_control
echo $$ > /sys/fs/cgroup/box/cgroup.procs
exec unshare --cgroup --mount sh -ec '
  umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
  export BERTH_HOME=/k LD_LIBRARY_PATH=/k
  /k/berth-keeper & until /k/berth-keeper --check 2>/dev/null; do kill -0 $!; sleep 0.2; done
  python3 -S -c "$CLIENT" $PACKETS
  cat /sys/fs/cgroup/berth-*/gateway-*/cpu.max /sys/fs/cgroup/berth-*/gateway-*/pids.max
  kill $!; wait $!; ls /sys/fs/cgroup | grep -c ^berth- || true'
"""
CLIENT = """
import socket, sys
for packet in sys.argv[1:]:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect("/k/run/keeper/keeper.sock")
    connection.send(bytes.fromhex(packet))
    reply = connection.recv(65536)
print(reply.hex())
"""


def test_limits_hold_under_cgroups_version_2(keeper, machine):
    """A guest has version 2, whichever the host has."""
    archive = io.BytesIO()
    program = BIN / "berth-keeper"
    libraries = [word for word in run("ldd", program).out.split() if word.startswith("/")]
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as files:
        for path in [program, *(name for name in libraries if "libprotobuf-c" in name)]:
            files.add(path, Path(path).name)

    limits = {"memory_bytes": 16 * MIB, "cpu_millis": 900, "tasks": 5}
    zeros = [{"source": "/dev/zero"}]
    start = keeper.pack("START", argv=["/usr/bin/tail", "/dev/zero"], mounts=zeros, **limits)
    env = {"CLIENT": CLIENT, "PACKETS": f"{start.hex()} {keeper.pack('WATCH').hex()}"}
    reply, *rest = machine.sh(CONTAINER, env=env, stdin=archive.getvalue()).splitlines()
    assert keeper.reply_type.FromString(bytes.fromhex(reply)).child.out_of_memory
    assert rest == ["90000 100000", "5", "0"]
