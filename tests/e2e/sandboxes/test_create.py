"""Creating: restores, warm pools, identity and sizes."""

import hashlib
import os
import signal
import time

import pytest

from sandboxes.pool import full_pool
from support import wait_until
from support.leaks import column, machine_of

MIB = 1 << 20
GIB = 1 << 30


def test_the_main_job_prints_a_guest_kernels_release(stack):
    result = stack.berth("run", "--", "python3", "-c", "import platform; print(platform.release())")
    assert result.out.endswith("-cloud-amd64")
    assert result.out != os.uname().release
    assert stack.berth("ls", "--json").json == []


def test_base_has_its_tools(sandbox):
    tools = "bash python python3 pip node gcc curl git"
    assert len(sandbox.sh(f"type -P {tools}").split()) == len(tools.split())
    assert sandbox.exec("sudo", "id", "-u", flags=("--user", "user")).out == "0"


def test_a_create_claims_a_pooled_vm_which_is_replaced(stack, sandboxes):
    before = full_pool(stack)
    sandbox = sandboxes.create()
    machine = machine_of(stack, sandbox)
    assert machine in before
    assert sandbox.show()["reason"] == "taken from the warm pool"
    sandbox.delete()
    assert machine not in full_pool(stack)


def test_an_empty_pool_falls_back_on_a_restore(stack, sandboxes):
    full_pool(stack)
    with stack.fault("api.warm.journalled", "hold"), stack.fault("VmService.Boot.before") as boot:
        made = [sandboxes.create() for _ in range(3)]
        assert not boot.reached
    assert made[2].show()["reason"] == "restored from its base"
    assert made[2].sh("echo ok") == "ok"


def test_redis_cannot_give_one_vm_to_two_sandboxes(stack, sandboxes):
    full_pool(stack)
    first = sandboxes.create()
    (base,) = column(stack, "SELECT base_id FROM berth_api.pools WHERE is_default")
    with stack.fault("api.warm.committing", "hold"):
        stack.redis("LPUSH", f"berth:pool:{base}", machine_of(stack, first), "nonsense")
        second = sandboxes.create()
    assert machine_of(stack, second) != machine_of(stack, first)
    assert first.sh("hostname") == first.id


def test_an_emptied_redis_is_rebuilt(stack):
    before = full_pool(stack)
    stack.redis("FLUSHALL")
    assert full_pool(stack) == before


def test_a_pooled_vm_that_dies_is_replaced(stack, sandboxes):
    before = full_pool(stack)
    for vm in stack.grpc("vm").VmService.ListVms().vms:
        if vm.vm_id in before:
            os.kill(vm.pid, signal.SIGKILL)
    assert sandboxes.create().sh("echo ok") == "ok"
    wait_until(lambda: not full_pool(stack) & before, "new pooled VMs")


def test_two_sandboxes_of_one_base_differ(sandboxes):
    facts = "hostname; cat /etc/machine-id; od -An -N16 -tx8 /dev/urandom; date +%s"
    seen = []
    for sandbox in (sandboxes.create(), sandboxes.create()):
        started = time.time()
        hostname, machine_id, random, now = sandbox.sh(facts).split("\n")
        assert hostname == sandbox.id
        assert len(machine_id) == 32
        assert started - 5 <= int(now) <= time.time() + 5
        seen.append((machine_id, random))
    assert all(a != b for a, b in zip(*seen, strict=True))


def digest_of_data(path):
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        at, size = 0, path.stat().st_size
        while at < size:
            try:
                at = os.lseek(file.fileno(), at, os.SEEK_DATA)
            except OSError:
                break
            digest.update(at.to_bytes(8) + file.read(MIB))
            at += MIB
    return digest.hexdigest()


def test_nothing_that_a_guest_does_changes_the_base(stack, sandboxes):
    (base,) = column(stack, "SELECT base_id FROM berth_api.pools WHERE is_default")
    files = sorted((stack.home / "node/pool/snapshots" / base).iterdir())
    before = [digest_of_data(path) for path in files]
    vandal = sandboxes.create()
    vandal.sh(
        "rm -r /usr/bin/git /usr/include; head -c 64M /dev/zero | tr '\\0' x >/dev/shm/x; sync"
    )
    vandal.sh("fstrim / && dd if=/dev/zero of=/dev/vda bs=1M count=8 oflag=direct")
    assert [digest_of_data(path) for path in files] == before
    assert sandboxes.create().sh("ls /usr/bin/git; ls /dev/shm") == "/usr/bin/git"


def size_of(sandbox):
    facts = "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo; df -B1 --output=size / | tail -n 1"
    cpus, memory_kib, disk = map(int, sandbox.sh(facts).split())
    return cpus, memory_kib * 1024, disk


def test_a_new_size_boots_once_and_says_so(stack, sandboxes):
    flags = ("--cpus", "2", "--memory", "256M", "--disk", "3G")
    result = stack.berth("create", *flags)
    cpus, memory, disk = size_of(sandboxes.adopt(result.out))
    assert "boot" in result.err
    assert cpus == 2
    assert 180 * MIB < memory <= 256 * MIB
    assert 2.7 * GIB < disk <= 3 * GIB

    with stack.fault("VmService.Boot.before") as boot:
        assert size_of(sandboxes.create(*flags)) == (cpus, memory, disk)
        assert not boot.reached


def test_a_larger_disk_needs_no_boot(stack, sandboxes):
    full_pool(stack)
    sandbox = sandboxes.create("--disk", "40G")
    assert sandbox.show()["reason"] == "taken from the warm pool"
    assert 38 * GIB < size_of(sandbox)[2] <= 40 * GIB


def test_env_and_labels(stack, sandboxes):
    red = sandboxes.create("--env", "A=it's $HOME", "--label", "team=red", "--label", "n=1")
    blue = sandboxes.create("--label", "team=blue", "--label", "n=1")
    assert red.exec("printenv", "A").out == "it's $HOME"

    def listed(**params):
        return [
            one["id"] for one in stack.http.get("/v1/sandboxes", params=params).json["sandboxes"]
        ]

    assert listed(label="n=1") == [red.id, blue.id]
    assert listed(label=["n=1", "team=blue"]) == [blue.id]
    assert listed(label="team=' OR true --") == []
    assert listed(state="paused") == []
    token = stack.http.get("/v1/sandboxes", params={"page_size": 1}).json["next_page_token"]
    assert listed(page_size=1, page_token=token) == [blue.id]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"template": "absent"}, 404, "absent"),
        ({"checkpoint_id": "absent"}, 404, "absent"),
        ({"cpus": 0}, 400, "cpus"),
        ({"cpus": 33}, 400, "cpus"),
        ({"memory_bytes": "64M"}, 400, "memory"),
        ({"memory_bytes": "65G"}, 400, "memory"),
        ({"memory_bytes": 512 * MIB + 1}, 400, "whole MiB"),
        ({"disk_bytes": "100M"}, 400, "disk must be at least"),
        ({"disk_bytes": "2T"}, 400, "disk"),
        ({"env": {"A=B": "c"}}, 400, "A=B"),
        ({"labels": {"a": "two\nlines"}}, 400, "labels"),
        ({"labels": {str(n): "" for n in range(65)}}, 400, "64 labels"),
        ({"checkpoint_seconds": 59}, 400, "1 minute"),
        ({"allow": ["http://"]}, 400, "http://"),
        ({"secrets": ["absent"]}, 400, "absent"),
    ],
)
def test_a_bad_create_names_the_cause(stack, body, status, cause):
    assert cause in stack.http.post("/v1/sandboxes", body, expect=status).error["message"]
    assert stack.berth("ls", "--json").json == []
