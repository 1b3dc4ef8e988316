"""What else may happen while a drain moves a sandbox."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest

from cluster.hosts import HUB, NODES
from support import BIN, wait_until

pytestmark = pytest.mark.timeout(1200)


class Move:
    """A sandbox that no call wakes, and the drain of its node by the first replica."""

    def __init__(self, cluster, sandboxes, pool):
        self.cluster, self.pool, self.replica = cluster, pool, cluster.controls[0]
        self.sandbox = sandboxes.adopt(
            cluster.http.post("/v1/sandboxes", {"manual_wake": True}).json["id"]
        )
        self.sandbox.sh("echo held >/dev/shm/note")
        self.source = self.sandbox.show()["node_id"]

    def start(self):
        path = f"/v1/nodes/{self.source}:drain"
        return self.pool.submit(self.replica.http.post, path, {}, expect=None)

    def assert_arrived(self):
        shown = self.sandbox.show()
        assert (shown["state"], shown["node_id"]) == ("running", self.cluster.other(self.source))
        assert self.sandbox.sh("cat /dev/shm/note") == "held"


@pytest.fixture
def move(cluster, sandboxes):
    with ThreadPoolExecutor() as pool:
        yield Move(cluster, sandboxes, pool)
    cluster.berth("node", "undrain", *NODES)


def test_a_suspend_between_the_halves_of_a_move_is_not_undone(cluster, move):
    # Every wake but the drain's own is held off, so the suspend is certain to come first.
    held_off = "UPDATE berth_api.sandboxes SET retry_at = 'infinity'"
    cluster.psql(f"{held_off} WHERE id = '{move.sandbox}'")
    with move.replica.fault("api.evacuate.committed", "hold") as stored:
        drain = move.start()
        stored.wait()
        assert cluster.http.post(f"{move.sandbox.path}:suspend").json["state"] == "suspended"
    assert drain.result().json == {"suspended": 1, "moved": 0}
    shown = move.sandbox.show()
    assert (shown["state"], shown["reason"]) == ("suspended", "on request")


@pytest.mark.parametrize("step", ["evacuate.committed", "move.started"])
def test_a_move_outlives_its_api(cluster, move, step):
    pids = [host.pid("api") for host in cluster.controls]
    with cluster.faults(f"api.{step}", "kill") as faults:
        with contextlib.suppress(OSError, HTTPException):
            move.start().result()
        wait_until(lambda: any(fault.reached for fault in faults), "an api to die")
        killed = [fault.reached for fault in faults]
    for host, pid, was_killed in zip(cluster.controls, pids, killed, strict=True):
        if was_killed:
            host.wait_restarted("api", pid)
    wait_until(lambda: move.sandbox.state == "running", "another api to wake it")
    move.assert_arrived()


def test_a_move_keeps_its_share_of_a_quota_and_is_not_refused_by_one(cluster, move):
    cluster.http.patch("/v1/projects/default", {"quota": {"running": 0}})
    try:
        with (
            move.replica.fault("api.evacuate.committed", "hold") as stored,
            cluster.faults("api.move.journalled", "hold"),
        ):
            drain = move.start()
            stored.wait()
            assert move.sandbox.state == "suspended"
            assert cluster.http.get("/v1/projects/default").json["usage"]["running"] == 1
        assert drain.result().json["moved"] == 1
        move.assert_arrived()
        cluster.berth("suspend", move.sandbox)
        cluster.http.post(f"{move.sandbox.path}:wake", expect=429)
    finally:
        cluster.http.patch("/v1/projects/default", {"quota": {}})


def test_a_move_that_finds_no_room_is_given_up(cluster, sandboxes, move):
    other = cluster.other(move.source)
    book = "UPDATE berth_api.nodes SET booked_bytes = booked_bytes {} 1099511627776 WHERE id = '{}'"
    cluster.psql(book.format("+", other))
    try:
        assert move.start().result().json == {"suspended": 1, "moved": 0}
    finally:
        cluster.psql(book.format("-", other))
    assert "no call wakes it" in move.sandbox.exec("true", check=False).err
    assert move.sandbox.state == "suspended"


def test_an_undrain_ends_a_drain_and_leaves_the_sandbox_running(cluster, move):
    with move.replica.fault("api.evacuate.journalled", "hold") as begun:
        drain = move.start()
        begun.wait()
        cluster.berth("node", "undrain", move.source)
    assert drain.result().status == 409
    assert "undrained" in drain.result().error["message"]
    assert (move.sandbox.state, move.sandbox.sh("cat /dev/shm/note")) == ("running", "held")


def test_a_node_that_is_told_to_insist_tries_a_failed_drain_again(cluster, move):
    settings = {"BERTH_API_GRPC": f"{HUB}:7071", "BERTH_DRAIN_RETRY_TIME": "30m"}
    with cluster.faults("api.evacuate.journalled", "fail"):
        said = cluster.nodes[move.source].run(BIN / "berth-vm", "--drain", env=settings).err
    assert "it will be tried again" in said
    move.assert_arrived()
