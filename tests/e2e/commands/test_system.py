"""What the agent makes of the guest before any command."""

import runpy

from commands.processes import Processes
from support import ROOT

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
OWN = "/usr/local/share/ca-certificates/berth.crt"

# The outside one goes to the sandbox's own gateway, which answers DNS over TCP.
TWO_CONNECTIONS = """
import socket
server = socket.create_server(("127.0.0.1", 0))
inside = socket.create_connection(server.getsockname())
outside = socket.create_connection(("169.254.77.1", 53))
print("connected")
try:
    while not outside.recv(1):  # the gateway hangs up on an idle client
        outside = socket.create_connection(outside.getpeername())
except ConnectionError:
    print("reset")
inside.send(b"loopback")
print(server.accept()[0].recv(8))
"""


def test_the_usual_file_systems_are_there(box):
    paths = "/proc /sys /dev/pts /dev/shm /run /sys/fs/cgroup"
    types = ["proc", "sysfs", "devpts", "tmpfs", "tmpfs", "cgroup2fs"]
    assert box.sh(f"stat -f -c %T {paths}").split() == types
    assert box.sh("cat <(echo fd); ls -A /tmp") == "fd"


def test_devices_load_their_modules_on_demand(box):
    box.sh(": <> /dev/fuse <> /dev/net/tun <> /dev/loop-control")


def test_a_wake_resets_only_connections_to_the_outside(sandbox):
    processes = Processes(sandbox)
    pid = processes.post(argv=["python3", "-uc", TWO_CONNECTIONS], detach=True).json["pid"]
    processes.wait_output(pid, b"connected")
    sandbox.client.berth("suspend", sandbox)
    assert processes.wait_exit(pid)["code"] == 0
    assert processes.logs(pid) == b"connected\nreset\nb'loopback'\n"


def test_the_hostname_resolves(box):
    hostname = box.sh("uname -n")
    assert box.sh("cat /etc/hostname") == hostname
    assert box.sh(f"getent ahostsv4 {hostname}").startswith("127.0.1.1")


def test_the_project_s_certificate_is_trusted_once(box):
    own = box.sh(f"cat {OWN}")
    assert own.startswith("-----BEGIN CERTIFICATE-----")
    assert box.sh(f"cat {BUNDLE}").count(own) == 1
    assert (
        box.sh("echo $SSL_CERT_FILE $PIP_CERT $NODE_EXTRA_CA_CERTS") == f"{BUNDLE} {BUNDLE} {OWN}"
    )
    assert box.sh(f"env -i openssl verify {OWN}").endswith("OK")


def test_a_build_step_gets_the_trust_variables_that_a_command_does(box):
    names = box.sh(f"env | grep -e ={BUNDLE} -e ={OWN} | cut -d= -f1").split()
    step = runpy.run_path(str(ROOT / "services/template/builder/step.py"))
    assert sorted(names) == sorted(step["TRUST_VARIABLES"])


def test_sudo_keeps_the_trust_variables(box):
    trust = f"env | grep -e ={BUNDLE} -e ={OWN} | sort"
    kept = box.sh(f"runuser -u user -- sudo {trust}")
    assert "NODE_EXTRA_CA_CERTS" in kept
    assert kept == box.sh(trust)
    box.sh("visudo --check --strict")
