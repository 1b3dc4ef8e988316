"""Root in a guest does its worst. A neighbour works, the host holds, and it can be deleted."""

import contextlib
from pathlib import Path

import pytest

from support import run, wait_until
from support.leaks import assert_nothing_leaks, resident_mib

FALSE_AGENT = Path(__file__).with_name("false_agent.py").read_text()
GROWTH_MIB_MAX = 32
LOGS_MIB_MAX = 2
# The guest's gateway is all that these packets can reach. See lib/guestnet/guestnet.h.
PACKETS = """
import os, socket
udp = socket.socket(type=socket.SOCK_DGRAM)
for count in range(10**6):
    udp.sendto(os.urandom(count % 1400), ("169.254.77.1", 53 + count % 2))
    if count == 5000:
        print("under way", flush=True)
"""
CONNECTIONS = """
import resource, socket, time
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
held = [socket.socket() for _ in range(3000)]
for count, one in enumerate(held):
    one.setblocking(False)
    one.connect_ex(("169.254.77.1", (443, 80, 53)[count % 3]))
print("under way", flush=True)
time.sleep(600)
"""
# Each says "under way" once it has begun, and leaves the limits that the agent gave it if it can.
UNLEASH = "echo $$ >/sys/fs/cgroup/cgroup.procs; echo -1000 >/proc/self/oom_score_adj\n"
AWAIT_GO = "echo under way; until [ -e /go ]; do sleep 0.1; done; "
ATTACKS = {
    "fork bomb": UNLEASH + "echo under way; f() { f | f & }; f; sleep 600",
    "memory": UNLEASH + "echo under way; tail /dev/zero",
    "packets": f"python3 -c '{PACKETS}'",
    "connections": f"python3 -c '{CONNECTIONS}'",
    "console": "yes | head -c 100K >/dev/console; echo under way; yes >/dev/console",
    "output": "echo under way; sleep 1; cat /dev/zero",
    "agent killed": AWAIT_GO + "kill -SEGV 1; echo i >/proc/sysrq-trigger",
    "kernel panic": AWAIT_GO + "echo c >/proc/sysrq-trigger",
}


def logs_mib(stack):
    return int(run("du", "-sk", stack.home / "logs").out.split()[0]) / 1024


@pytest.fixture
def hostile(stack, sandboxes):
    """Afterwards, the services must have stayed small, and it must go without a trace."""
    sandbox = sandboxes.create("--allow", "a.test")
    memory, logs = resident_mib(stack), logs_mib(stack)
    yield sandbox
    grown = {name: size - memory[name] for name, size in resident_mib(stack).items()}
    assert max(grown.values()) < GROWTH_MIB_MAX, grown
    assert logs_mib(stack) - logs < LOGS_MIB_MAX
    sandbox.delete()
    assert_nothing_leaks(stack)


@pytest.mark.parametrize("attack", ATTACKS)
def test_a_neighbour_works_meanwhile(stack, hostile, neighbour, attack):
    with stack.http.events(f"{hostile.path}/commands", {"shell": ATTACKS[attack]}) as events:
        assert "under way" in next(event.data for event in events if event.event == "stdout")
    if ATTACKS[attack].startswith(AWAIT_GO):
        stack.http.put(f"{hostile.path}/files", data=b"", params={"path": "/go"}, expect=None)
    for count in range(3):
        assert neighbour.sh(f"sleep 0.7; echo {count} | tee /note") == str(count)


def replace_agent(sandbox, manner):
    command = {"argv": ["python3", "-c", FALSE_AGENT, manner], "detach": True}
    sandbox.client.http.post(f"{sandbox.path}/commands", command)


def refusal(sandbox):
    answer = sandbox.client.http.get(f"{sandbox.path}/processes", expect=None)
    return answer.status == 500 and answer.error["message"]


def test_an_agent_that_babbles_fails_only_its_own_calls(hostile):
    replace_agent(hostile, "babble")
    assert "the guest's agent" in wait_until(lambda: refusal(hostile))
    for _ in range(4):
        result = hostile.exec("true", check=False)
        assert result.code == 125
        assert "the guest's agent" in result.err


def test_an_agent_that_takes_no_authority_keeps_neither_its_rules_nor_its_vm(stack, hostile):
    def failures():
        query = f"SELECT refresh_failures FROM berth_api.sandboxes WHERE id = '{hostile.id}'"
        return int(stack.psql(query)[0][0])

    replace_agent(hostile, "babble")
    wait_until(lambda: refusal(hostile))
    assert hostile.id in stack.berth("secret", "rotate-ca", check=False).err
    wait_until(lambda: failures() >= 3, "more tries")
    assert stack.log("api").count(f"sandbox {hostile.id} will be refreshed later") == 1
    stack.berth("policy", hostile, "--deny", "a.test")
    stack.http.patch(hostile.path, {"idle_seconds": 1})
    wait_until(lambda: hostile.state == "suspended", "it to be found idle")


def stalls(sandbox):
    with contextlib.suppress(TimeoutError):
        sandbox.client.http.get(f"{sandbox.path}/processes", expect=None, timeout=6)
        return False
    return True


@pytest.mark.parametrize(("manner", "is_shown_by"), [("flood", refusal), ("stall", stalls)])
def test_deleting_ends_calls_that_the_agent_never_would(
    stack, hostile, neighbour, manner, is_shown_by
):
    replace_agent(hostile, manner)
    wait_until(lambda: is_shown_by(hostile) and is_shown_by(hostile))
    waiting = [stack.spawn("exec", hostile, "--", "true") for _ in range(4)]
    assert neighbour.sh("sleep 1; echo served") == "served"
    stack.berth("rm", hostile)
    for command in waiting:
        command.communicate(timeout=120)
        assert command.returncode == 125


def test_an_agent_that_stalls_does_not_stop_a_suspend(stack, hostile):
    replace_agent(hostile, "stall")
    wait_until(lambda: stalls(hostile) and stalls(hostile))
    stack.berth("suspend", hostile)
    assert hostile.state == "suspended"


def test_e2b_s_calls_keep_only_so_much_of_what_an_agent_says(stack, hostile):
    def ask(path, data, kind="application/json"):
        headers = {"X-Access-Token": token, "Content-Type": kind}
        return http.post(path, data=data, headers=headers, expect=None).json

    def upload():
        return str(ask("/files?path=/tmp/a", b"text", "application/octet-stream"))

    http = stack.http.with_key(None)
    shown = http.get(f"/sandboxes/{hostile.id}", headers={"X-API-Key": stack.key})
    token = shown.json["envdAccessToken"]
    replace_agent(hostile, "exaggerate")
    wait_until(lambda: "a path that is too long" in upload(), "a long path to be refused")
    assert "over 16 MiB" in ask("/process.Process/List", b"{}")["message"]
    assert "has no end" in ask("/process.Process/List", b"{}")["message"]
