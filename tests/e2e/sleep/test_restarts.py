"""Sandboxes in S3, across restarts of the whole host."""

import os

import pytest

from support import Sandboxes, Stack
from support.witness import Witness


@pytest.fixture(scope="module")
def own(minio):
    settings = {"BERTH_STORE_URL": minio.store_url("sleep"), "BERTH_MEMORY_CAPACITY": "1G"}
    with Stack(settings | {"BERTH_WARM_POOL": "0"}) as stack:
        yield stack


@pytest.fixture
def made(own):
    with Sandboxes(own) as sandboxes:
        yield sandboxes


@pytest.mark.timeout(900)
def test_down_suspends_and_a_wiped_pool_loses_nothing(own, made, minio):
    running, paused = made.create(), made.create()
    witness = Witness(running)
    paused.sh("echo held >/dev/shm/file")
    own.berth("pause", paused)
    own.down()
    own.up()
    assert (running.state, paused.state) == ("suspended", "suspended")
    assert witness.ask(running) == 1

    running.sh("echo later >/file")
    own.down()
    (own.home / "node/pool.img").unlink()
    own.up()
    assert (witness.ask(running), running.sh("cat /file")) == (2, "later")
    assert paused.sh("cat /dev/shm/file") == "held"
    assert any(f"/{running}/" in key for key in minio.objects("sleep"))
    assert not (own.home / "store").exists()


def test_the_drain_of_a_systemd_stop_is_tried_again_only_while_there_are_vms(own, made, tmp_path):
    (tmp_path / "key").write_text("e2b_" + "0" * 40)
    refused = {"BERTH_ADMIN_KEY_FILE": tmp_path / "key"}
    assert own.berth("systemd", "drain", env=refused, check=False).code != 0

    sandbox = made.create()
    try:
        with own.fault("api.evacuate.journalled"):
            assert "it will be tried again" in own.berth("systemd", "drain").err
        assert sandbox.state == "suspended"
    finally:
        own.berth("node", "undrain", "local")


def test_a_store_that_is_down_fails_a_suspend_and_not_the_sandbox(own, made, minio):
    sandbox = made.create()
    witness = Witness(sandbox)
    minio.stop()
    try:
        refusal = own.http.post(f"{sandbox.path}:suspend", expect=503)
        assert "store" in refusal.error["message"]
        assert (sandbox.state, witness.ask(sandbox)) == ("running", 1)
    finally:
        minio.start()
    own.berth("suspend", sandbox)
    assert witness.ask(sandbox) == 2


def test_a_node_with_no_room_answers_503(own, made):
    first, second = made.create(), made.create()
    for path, body in (("/v1/sandboxes", {}), (f"{first.path}:fork", {})):
        refusal = own.http.post(path, body, expect=503)
        assert "no room" in refusal.error["message"]
        assert int(refusal.headers["Retry-After"]) > 0

    own.berth("suspend", second)
    if (cpus := 2 * os.cpu_count() + 1) <= 32:
        assert (
            "vCPUs" in own.http.post("/v1/sandboxes", {"cpus": cpus}, expect=503).error["message"]
        )
    made.create()
    own.http.post(f"{second.path}:wake", expect=503)
    first.delete()
    assert second.sh("echo ok") == "ok"
