"""A create that gives up one pooled VM for another."""

import contextlib

import pytest

from cluster.hosts import NODES, RUNNING
from sandboxes.pool import full_pool
from support import wait_until
from support.leaks import column, machine_of

pytestmark = pytest.mark.timeout(1200)


class Create:
    """One by the first replica, held once it has a pooled VM. A polled one claims that later."""

    def __init__(self, cluster, sandboxes, held, polled=False):
        self.cluster, self.held, self.replica = cluster, held, cluster.controls[0]
        full_pool(self.replica)
        step = "claimed" if polled else "journalled"
        self.frozen = held.enter_context(self.replica.fault(f"api.create.{step}", "hold"))
        headers = {"Prefer": "respond-async"} if polled else {}
        answer = self.replica.http.post("/v1/sandboxes", {}, headers=headers).json
        self.sandbox = sandboxes.adopt(answer["sandbox_id" if polled else "id"])
        self.frozen.wait()
        ((self.machine, self.node),) = cluster.psql(
            f"SELECT id, node_id FROM berth_api.machines WHERE sandbox_id = '{self.sandbox.id}'"
        )

    def go_on_failing(self, *methods):
        for method in methods:
            self.held.enter_context(self.cluster.nodes[self.node].fault(f"{method}.before"))
        self.frozen.release()

    def running(self):
        given = f"SELECT machine FROM public.owners WHERE sandbox = '{self.sandbox.id}'"
        vms = [vm for name in NODES for vm in self.cluster.vms(name).values()]
        return {vm.vm_id for vm in vms if vm.state == RUNNING} & column(self.cluster, given)


@pytest.fixture
def held(sandboxes):
    with contextlib.ExitStack() as faults:
        yield faults


@pytest.mark.parametrize(("polled", "api_dies"), [(False, False), (True, False), (True, True)])
def test_the_first_vm_ends_before_another_takes_its_place(
    cluster, sandboxes, held, polled, api_dies
):
    create = Create(cluster, sandboxes, held, polled)
    commits = held.enter_context(cluster.faults("api.create.committing", "hold"))
    if api_dies:
        pid = create.replica.kill("api", wait=False)
        held.callback(create.replica.wait_restarted, "api", pid)
    else:
        create.go_on_failing("NetworkService.SetPolicy")
    wait_until(lambda: any(commit.reached for commit in commits), "another VM to be ready")
    running = create.running()
    held.close()
    assert create.sandbox.sh("hostname") == create.sandbox.id
    assert running == {machine_of(cluster, create.sandbox)} != {create.machine}


def test_a_first_vm_that_cannot_be_ended_is_left_to_the_reaper(cluster, sandboxes, held):
    create = Create(cluster, sandboxes, held)
    # This one may run beside its successor, with none of the sandbox's commands.
    cluster.psql(f"DELETE FROM public.owners WHERE machine = '{create.machine}'")
    create.go_on_failing("NetworkService.SetPolicy", "VmService.Destroy")
    assert create.sandbox.sh("hostname") == create.sandbox.id
    assert machine_of(cluster, create.sandbox) != create.machine
    wait_until(lambda: create.machine not in cluster.vms(create.node), "the reaper to end it")


def test_a_replica_that_has_lost_its_create_leaves_the_vm_alone(cluster, sandboxes, held):
    create = Create(cluster, sandboxes, held)
    sandbox, late = create.sandbox, create.replica
    cluster.disown("create")
    sandbox.sh("echo held >/dev/shm/note")
    create.go_on_failing("NetworkService.SetPolicy")
    wait_until(lambda: f"create {sandbox.id} failed" in late.log("api"), "it to give up")
    assert f"pooled machine {create.machine} is of no use" in late.log("api")
    assert machine_of(cluster, sandbox) == create.machine
    assert sandbox.sh("cat /dev/shm/note") == "held"
