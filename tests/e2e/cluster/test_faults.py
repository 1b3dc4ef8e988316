"""Nodes that die, are cut off, or lose the api."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.hosts import GRACE, RUNNING, process_state
from support import wait_until
from support.leaks import column, machine_of
from support.witness import Witness

pytestmark = pytest.mark.timeout(1200)


def create_on(cluster, sandboxes, name, count):
    other = cluster.other(name)
    cluster.berth("node", "drain", other)
    made = [sandboxes.create() for _ in range(count)]
    cluster.berth("node", "undrain", other)
    assert {sandbox.show()["node_id"] for sandbox in made} == {name}
    return made


def test_a_dead_nodes_sandboxes_wake_elsewhere_with_all_that_was_acknowledged(cluster, sandboxes):
    checkpointed, suspended, unsaved = create_on(cluster, sandboxes, "n1", 3)
    witness = Witness(checkpointed)
    assert witness.ask(checkpointed) == 1
    checkpoint = cluster.berth("checkpoint", checkpointed).out
    assert witness.ask(checkpointed) == 2
    suspended.sh("echo held >/dev/shm/note")
    cluster.berth("suspend", suspended)
    unsaved.sh("echo only here >/note; sync")
    assert "may still be running" in cluster.berth("node", "rm", "n1", check=False).err

    cluster.kill("n1")
    try:
        assert suspended.sh("cat /dev/shm/note") == "held"
        wait_until(lambda: checkpointed.state == unsaved.state == "failed", "the failover")
        assert cluster.listed()["n1"]["state"] == "dead"
        assert checkpointed.show()["reason"] == 'its node "n1" was lost'

        woken = cluster.http.post(f"{checkpointed.path}:wake").json
        assert (woken["node_id"], woken["reason"]) == (
            "n2",
            f"restored from checkpoint {checkpoint}",
        )
        assert witness.ask(checkpointed) == 2
        refusal = cluster.berth("wake", unsaved, check=False)
        assert 'on the dead node "n1"' in refusal.err
    finally:
        cluster.nodes["n1"].up()

    cluster.await_nodes("up")
    cluster.berth("node", "drain", "n1")  # which must save a failed sandbox's disk too
    assert (unsaved.state, unsaved.show()["node_id"]) == ("failed", "")
    cluster.berth("wake", unsaved)
    assert unsaved.sh("cat /note") == "only here"
    cluster.berth("node", "undrain", "n1")
    cluster.http.delete(f"/v1/checkpoints/{checkpoint}")


def test_a_node_that_is_cut_off_pauses_and_comes_back_fenced(cluster, sandboxes):
    sandbox, storing = create_on(cluster, sandboxes, "n2", 2)
    witness = Witness(sandbox)
    storing.sh("echo first >/dev/shm/note")
    checkpoints = [cluster.berth("checkpoint", one).out for one in (sandbox, storing)]
    storing.sh("echo stale >/dev/shm/note")
    stale = {machine_of(cluster, one) for one in (sandbox, storing)}

    # The cut falls in the middle of a suspend, whose upload the node goes on with afterwards.
    upload = cluster.nodes["n2"].fault("VolumeService.StoreSnapshot.before", "hold")
    with ThreadPoolExecutor(1) as pool, upload:
        suspend = pool.submit(cluster.http.post, f"{storing.path}:suspend", expect=503)
        upload.wait()
        with cluster.cut_off("n2"):
            wait_until(lambda: sandbox.state == storing.state == "failed", "the failover")
            suspend.result()
            vms = cluster.vms("n2")
            assert stale <= set(vms)
            assert all(vm.state != RUNNING for vm in vms.values())

            for one in (sandbox, storing):
                assert cluster.http.post(f"{one.path}:wake").json["node_id"] == "n1"
            assert witness.ask(sandbox) == 1
            assert storing.sh("cat /dev/shm/note; echo newer >/dev/shm/note") == "first"
            cluster.berth("suspend", storing)

    cluster.await_nodes("up")
    assert not stale & set(cluster.vms("n2"))
    disks = cluster.nodes["n2"].home / "node/pool/disks"
    wait_until(lambda: not stale & set(os.listdir(disks)), "the stale disks to go")
    assert witness.ask(sandbox) == 2
    assert storing.sh("cat /dev/shm/note") == "newer"
    for checkpoint in checkpoints:
        cluster.http.delete(f"/v1/checkpoints/{checkpoint}")


def test_an_outage_of_the_database_pauses_sandboxes_and_fails_none(cluster, sandboxes):
    placed = {}
    while len(placed) < 2:
        sandbox = sandboxes.create()
        placed[sandbox.show()["node_id"]] = sandbox
    first, second = placed["n1"], placed["n2"]
    witness = Witness(first)
    second.sh("echo held >/dev/shm/note")
    machine = machine_of(cluster, first)
    vmm = cluster.vms("n2")[machine_of(cluster, second)].pid
    epochs = cluster.psql("SELECT id, epoch FROM berth_api.nodes ORDER BY id")
    control = cluster.controls[0]
    control.redis("FLUSHALL")

    # With its vm service frozen too, it falls to the second node's keeper to stop the guest.
    frozen = [control.pid("supervisor"), cluster.nodes["n2"].pid("vm")]
    try:
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)
        control.kill("postgres", signal.SIGINT, wait=False)
        began = time.monotonic()
        wait_until(lambda: cluster.vms("n1")[machine].state != RUNNING, "the first to be paused")
        wait_until(lambda: process_state(vmm) == "T", "the second's VMM to be stopped")
        time.sleep(max(0, began + 1.5 * GRACE + 2 - time.monotonic()))
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)

    wait_until(lambda: cluster.http.get("/v1/nodes", expect=None).status == 200, "the database")
    cluster.await_nodes("up")
    assert (witness.ask(first), second.sh("cat /dev/shm/note")) == (1, "held")
    assert cluster.psql("SELECT id, epoch FROM berth_api.nodes ORDER BY id") == epochs


def test_afterwards_the_books_balance(cluster, sandboxes):
    def settled():
        machines = column(cluster, "SELECT id FROM berth_api.machines WHERE state = 'pooled'")
        vms = {vm for name in cluster.nodes for vm in cluster.vms(name)}
        return vms == machines == column(cluster, "SELECT id FROM berth_api.machines")

    wait_until(settled, "only pooled VMs to be left")
    assert column(cluster, "SELECT booked_bytes FROM berth_api.nodes") == {"0"}
