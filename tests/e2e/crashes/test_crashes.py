"""Stops each service at each named step of create, suspend, wake, fork and delete.

Every step is tried with the service that performs it. Each of the api's steps is also held while
another program, drawn by BERTH_TEST_SEED, is killed; BERTH_TEST_EXHAUSTIVE=1 tries all of them.
"""

import itertools
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandboxes, Stack, wait_until
from support.leaks import assert_nothing_leaks, column
from support.witness import Witness

LAUNCH = {
    "api": ["reserved", "prepared", "started"],
    "credential": ["CredentialService.GetTrustBundle"],
    "volume": ["VolumeService.CreateDisk"],
    "network": ["NetworkService.CreateNetwork", "network.pin", "NetworkService.SetPolicy"],
    "vm": ["VmService.Restore", "vm.start.spawned"],
}
CAPTURE = {
    "api": ["paused", "captured", "stored"],
    "credential": ["CredentialService.GetDataKey"],
    "vm": ["VmService.Pause", "vm.capture.written"],
    "volume": [
        "VolumeService.FetchSnapshot",
        "VolumeService.CreateSnapshot",
        "VolumeService.SealSnapshot",
        "volume.store.chunk",
        "VolumeService.StoreSnapshot",
    ],
}
DISMANTLE = {
    "vm": ["VmService.Destroy"],
    "network": ["NetworkService.DeleteNetwork"],
    "volume": ["VolumeService.DeleteDisk"],
}
JOURNAL = {"api": ["journalled", "committing", "committed"]}
PARTS = {
    "create": [JOURNAL, {"template": ["TemplateService.PlanBase"]}, LAUNCH],
    "suspend": [JOURNAL, CAPTURE, DISMANTLE],
    "wake": [JOURNAL, LAUNCH],
    "fork": [JOURNAL, CAPTURE, {"vm": ["VmService.Resume"]}, LAUNCH],
    "delete": [JOURNAL, DISMANTLE],
}
BYSTANDERS = ["postgres", "redis", "vm", "network", "volume", "template", "credential"]


def cases():
    """Yields the operation, the fault point, its owner, and who is killed there."""
    draw = random.Random(int(os.environ.get("BERTH_TEST_SEED", "1")))
    exhaustive = os.environ.get("BERTH_TEST_EXHAUSTIVE") == "1"
    # PostgreSQL is the one whose loss can leave an outcome in doubt.
    victims = itertools.cycle(draw.sample([*BYSTANDERS, "postgres"], len(BYSTANDERS) + 1))
    for operation, parts in PARTS.items():
        for owner, steps in (item for part in parts for item in part.items()):
            for step in steps:
                if owner == "api":
                    others = BYSTANDERS if exhaustive else [next(victims)]
                    for victim in ("api", *others):
                        yield operation, f"api.{operation}.{step}", owner, victim
                elif "Service." in step:
                    sides = ["before", "after"]
                    for side in sides if exhaustive else [draw.choice(sides)]:
                        yield operation, f"{step}.{side}", owner, owner
                else:
                    yield operation, step, owner, owner


@pytest.fixture(scope="module")
def stack():
    """With no warm pool, so that only the operation under test reaches a fault point."""
    with Stack({"BERTH_WARM_POOL": "0"}) as own:
        yield own


class World:
    """A sandbox that is acted on, and a checkpoint of it that must survive everything."""

    def __init__(self, stack, sandboxes):
        self.stack, self.sandboxes = stack, sandboxes
        self.subject = sandboxes.create()
        self.witness = Witness(self.subject)
        self.checkpoint = stack.berth("checkpoint", self.subject).out
        self.answers = 0

    def listed(self):
        return {one["id"] for one in self.stack.http.get("/v1/sandboxes").json["sandboxes"]}

    def ask_subject(self):
        """It must have gone on from exactly where it was."""
        self.answers += 1
        assert self.witness.ask(self.subject) == self.answers

    def prepare(self, operation):
        """Returns the request that makes the operation, and the sandbox that it acts on."""
        if operation == "create":
            return ("POST", "/v1/sandboxes"), None
        if operation == "delete":
            target = self.sandboxes.create()
            return ("DELETE", target.path), target
        if operation == "wake":
            self.stack.berth("suspend", self.subject)
        return ("POST", f"{self.subject.path}:{operation}"), self.subject

    def check(self, operation, target, acknowledged):
        new = [self.sandboxes.adopt(id) for id in self.listed() - {self.subject.id}]
        if operation == "delete":
            assert not (acknowledged and new)
        elif operation in ("create", "fork"):
            assert len(new) in ((1,) if acknowledged else (0, 1))
        else:
            goal = "suspended" if operation == "suspend" else "running"
            assert new == []
            assert target.state in ((goal,) if acknowledged else ("suspended", "running"))

        for sandbox in new:
            assert sandbox.sh("hostname") == sandbox.id
            if operation == "fork":
                assert self.witness.ask(sandbox) == self.answers + 1
            sandbox.delete()
        self.ask_subject()


@pytest.fixture(scope="module")
def world(stack):
    with Sandboxes(stack) as sandboxes:
        yield World(stack, sandboxes)


def try_request(stack, request, headers):
    try:
        return stack.http.request(*request, headers=headers, expect=None).status < 300
    except OSError:
        return False


def await_quiet(stack):
    running = "SELECT id FROM berth_api.operations WHERE state = 'running'"
    wait_until(lambda: not column(stack, running), "every operation to finish or be undone")


@pytest.mark.parametrize(("operation", "point", "owner", "victim"), list(cases()))
def test_a_crash_loses_nothing(stack, world, operation, point, owner, victim):
    request, target = world.prepare(operation)
    # One with a key is run again after the api's death, and one without is undone.
    key = f"{operation} {point} {victim}"
    headers = {"Idempotency-Key": key} if random.Random(key).random() < 0.5 else {}
    pid = stack.pid(victim)

    with (
        ThreadPoolExecutor(1) as pool,
        stack.fault(point, "kill" if victim == owner else "hold") as fault,
    ):
        call = pool.submit(try_request, stack, request, headers)
        fault.wait()
        if victim != owner:
            os.kill(pid, signal.SIGKILL)
            fault.release()
        stack.wait_restarted(victim, pid)
        acknowledged = call.result()
    await_quiet(stack)

    if headers:  # a retry then succeeds, and does the work exactly once
        stack.http.request(*request, headers=headers)
        acknowledged = True
    world.check(operation, target, acknowledged)


def test_afterwards_the_checkpoint_is_whole_and_nothing_has_leaked(stack, world):
    assert_nothing_leaks(stack)
    world.subject.delete()
    assert_nothing_leaks(stack)
    for snapshot in column(stack, "SELECT snapshot_id FROM berth_api.checkpoints"):
        stack.grpc("volume").VolumeService.EvictSnapshot(snapshot_id=snapshot)
    copy = world.sandboxes.create("--from", world.checkpoint)
    assert world.witness.ask(copy) == 1
    copy.delete()


@pytest.mark.parametrize(
    "point",
    [
        *(
            f"api.create.{step}"
            for step in ("journalled", "reserved", "prepared", "started", "committing")
        ),
        "VolumeService.CreateDisk.after",
        "NetworkService.CreateNetwork.after",
        "VmService.Restore.after",
    ],
)
def test_a_create_that_fails_leaves_nothing(stack, world, point):
    before = world.listed()
    with stack.fault(point):
        assert point in stack.http.post("/v1/sandboxes", {}, expect=500).error["message"]
    assert world.listed() == before
    assert_nothing_leaks(stack)


def test_a_drain_goes_on_through_two_deaths_of_the_api(stack, sandboxes):
    running, paused = sandboxes.create(), sandboxes.create()
    witness = Witness(running)
    paused.sh("echo held >/dev/shm/file; echo written >/file")
    stack.berth("pause", paused)
    patient = {"BERTH_RETRY_TIME": "10m"}
    try:
        with (
            ThreadPoolExecutor(1) as pool,
            stack.fault("api.evacuate.captured", "hold") as captured,
        ):
            drain = pool.submit(stack.berth, "node", "drain", "local", env=patient, timeout=600)
            captured.wait()
            # Stopped first, so that the next fault is left for the api that takes its place.
            first = stack.kill("api", signal.SIGSTOP, wait=False)
            with stack.fault("api.evacuate.committing", "hold") as committing:
                os.kill(first, signal.SIGKILL)
                committing.wait()
                assert stack.kill("api", wait=False) != first
            drain.result()

        assert (running.state, paused.state) == ("suspended", "suspended")
        assert [node["state"] for node in stack.berth("node", "ls", "--json").json] == ["drained"]
        assert_nothing_leaks(stack)
    finally:
        stack.berth("node", "undrain", "local")

    suspended = "berth_api.sandboxes WHERE state = 'suspended'"
    for snapshot in column(stack, f"SELECT snapshot_id FROM {suspended}"):
        stack.grpc("volume").VolumeService.EvictSnapshot(snapshot_id=snapshot)
    assert paused.sh("cat /dev/shm/file /file") == "held\nwritten"
    assert witness.ask(running) == 1


def test_a_running_command_goes_on_through_the_death_of_every_service(stack, world):
    sandbox = world.sandboxes.create()
    script = "until [ -e /stop ]; do echo $((++n)); sleep 0.2; done"
    with stack.spawn("exec", sandbox, "--", "bash", "-c", script) as command:
        assert command.stdout.readline() == b"1\n"
        for victim in ("api", *BYSTANDERS):
            stack.kill(victim)
        sandbox.sh("touch /stop")
        rest = command.communicate()[0].split()
    assert command.returncode == 0
    assert rest == [b"%d" % number for number in range(2, len(rest) + 2)]
