"""A sandbox's life through the SDK: its time, its sleep, its copies and its lists."""

import secrets
from datetime import UTC, datetime, timedelta

import pytest

from support import Sandbox, wait_until

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.fixture
def native(stack):
    """The same sandbox, as the native API holds it."""
    return lambda box: Sandbox(stack, box.sandbox_id)


def seconds_left(box):
    return (box.get_info().end_at - datetime.now(UTC)).total_seconds()


def listed(e2b, limit=None, **query):
    paginator = e2b.Sandbox.list(e2b.SandboxQuery(**query), limit=limit)
    pages = []
    while paginator.has_next:
        pages.append([info.sandbox_id for info in paginator.next_items()])
    return pages


def test_create_describes_and_kill_ends(e2b, create, native):
    box = create(timeout=900, metadata={"owner": "é & co"}, envs={"A": "it's $1"})
    info = box.get_info()
    assert (info.template_id, info.state, info.metadata) == ("base", "running", {"owner": "é & co"})
    assert (info.cpu_count, info.memory_mb) == (1, 512)
    assert (info.lifecycle["on_timeout"], info.lifecycle["auto_resume"]) == ("kill", False)
    assert 600 < seconds_left(box) <= 900
    assert native(box).sh('echo "$(whoami) $A"') == "user it's $1"

    e2b.Sandbox.connect(box.sandbox_id, timeout=10)
    assert box.get_info().end_at == info.end_at
    e2b.Sandbox.connect(box.sandbox_id, timeout=5000)
    assert seconds_left(box) > 4000

    assert box.kill() is True
    assert e2b.Sandbox.kill(box.sandbox_id) is False
    for call in (box.get_info, box.connect, box.pause, box.create_snapshot):
        with pytest.raises(e2b.SandboxNotFoundException):
            call()
    with pytest.raises(e2b.SandboxNotFoundException):
        box.set_timeout(60)


def test_the_timeout_is_a_lifetime(e2b, stack, box):
    box.set_timeout(0)
    path = f"/v1/sandboxes/{box.sandbox_id}"
    wait_until(lambda: stack.http.get(path, expect=None).status == 404, "its time to end")
    with pytest.raises(e2b.SandboxNotFoundException):
        box.get_info()


def test_a_pause_stops_the_clock_and_only_connect_ends_it(e2b, box, native):
    native(box).sh("echo kept > /dev/shm/note")
    assert box.pause() is not False
    shown = native(box).show()
    assert (shown["state"], shown["expires_at"]) == ("suspended", "")
    assert box.get_info().state == "paused"
    assert not box.pause()
    assert "no call wakes it" in native(box).exec("true", check=False).err
    with pytest.raises(e2b.SandboxNotFoundException):
        box.set_timeout(60)

    box.connect(timeout=700)
    assert 400 < seconds_left(box) <= 700
    assert native(box).sh("cat /dev/shm/note") == "kept"


def test_auto_pause_and_auto_resume(create, native):
    box = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    native(box).sh("echo kept > /dev/shm/note")
    box.set_timeout(0)
    wait_until(lambda: native(box).state == "suspended", "the pause")
    assert not box.is_running()
    assert native(box).state == "suspended"
    assert box.commands.run("cat /dev/shm/note").stdout == "kept\n"
    assert box.get_info().state == "running"
    assert seconds_left(box) > 1000


@pytest.mark.newest_sdk
def test_a_pause_without_memory_boots_and_has_a_retention(e2b, create, native, sandboxes):
    box = create(lifecycle={"on_timeout": "pause", "auto_resume": True, "paused_retention": 7200})
    before = native(box).sh(f"echo kept > ~/note; {BOOT_ID}")
    box.pause(mode="filesystem", strict=True)
    assert "no call wakes it" in native(box).exec("true", check=False).err
    info = box.get_info()
    assert info.paused_expires_at - info.end_at == timedelta(hours=2)
    box.set_paused_retention(None)
    assert box.get_info().paused_expires_at is None

    with pytest.raises(e2b.SandboxException, match="cpuCount"):
        box.connect(on_resume={"action": "reboot", "cpu_count": 2})
    box.connect(request_timeout=600)
    assert native(box).sh("cat ~/note") == "kept"
    assert native(box).sh(BOOT_ID) != before
    assert not native(box).show()["manual_wake"]

    (fork,) = box.fork()
    sandboxes.adopt(fork.sandbox_id)
    fork.set_timeout(0)
    wait_until(lambda: native(fork).state == "suspended", "the fork's pause")
    fork.connect(request_timeout=600)
    assert native(fork).sh(BOOT_ID) == native(box).sh(BOOT_ID)


@pytest.mark.newest_sdk
def test_a_drain_ends_no_run(e2b, stack, create, native):
    mark = {"run": secrets.token_hex(4)}
    kept, pausing = (
        create(metadata=mark, lifecycle={"on_timeout": end}) for end in ("kill", "pause")
    )
    end = kept.get_info().end_at
    stack.berth("node", "drain", "local")
    stack.berth("node", "undrain", "local")
    assert native(kept).state == "suspended"
    running = listed(e2b, metadata=mark, state=[e2b.SandboxState.RUNNING])
    assert running == [[pausing.sandbox_id, kept.sandbox_id]]
    assert kept.is_running()
    assert kept.commands.run("echo back").stdout == "back\n"
    assert kept.get_info().end_at == end

    pausing.set_timeout(0)
    wait_until(lambda: not native(pausing).show()["interrupted"], "its run to end")
    assert (pausing.get_info().state, native(pausing).show()["expires_at"]) == ("paused", "")


def test_lists_filter_and_page(e2b, create):
    mark = {"run & id": f"{secrets.token_hex(4)} 100%+/é="}
    first, second = create(metadata=mark), create(metadata=mark | {"second": "yes"})
    first.pause()
    first, second = first.sandbox_id, second.sandbox_id
    assert listed(e2b, metadata=mark) == [[second, first]]
    assert listed(e2b, 1, metadata=mark) == [[second], [first]]
    assert listed(e2b, metadata=mark | {"second": "yes"}) == [[second]]
    assert listed(e2b, 1, metadata=mark, state=[e2b.SandboxState.RUNNING]) == [[second]]
    assert listed(e2b, 1, metadata=mark, state=[e2b.SandboxState.PAUSED]) == [[first]]
    if hasattr(e2b.SandboxQuery, "started_after"):
        started = e2b.Sandbox.get_info(second).started_at
        assert listed(e2b, metadata=mark, started_after=started) == [[second]]
        assert listed(e2b, metadata=mark, template="base") == [[second, first]]
        assert listed(e2b, metadata=mark, template="other") == [[]]
        oldest = e2b.Sandbox.list(e2b.SandboxQuery(metadata=mark), order="asc").next_items()[0]
        assert oldest.sandbox_id == first


def test_a_snapshot_serves_as_a_template(e2b, stack, create, box, native):
    native(box).sh("echo first > /dev/shm/note")
    plain = box.create_snapshot()
    box.create_snapshot(name="Tuned")
    native(box).sh("echo second > /dev/shm/note")
    named = box.create_snapshot(name="tuned")
    assert (named.snapshot_id, named.names) == ("tuned:default", ["tuned:default"])
    pages = e2b.Sandbox.list_snapshots(sandbox_id=box.sandbox_id, limit=1)
    assert [*pages.next_items(), *pages.next_items()] == [named, plain]
    assert not pages.has_next
    with pytest.raises(e2b.SandboxException, match="409.*name of a template"):
        box.create_snapshot(name="base")

    assert native(create(plain.snapshot_id)).sh("cat /dev/shm/note") == "first"
    assert native(create("tuned")).sh("whoami; cat /dev/shm/note") == "user\nsecond"
    for snapshot in (plain, named):
        assert e2b.Sandbox.delete_snapshot(snapshot.snapshot_id) is True
        assert e2b.Sandbox.delete_snapshot(snapshot.snapshot_id) is False
    left = stack.http.get("/v1/checkpoints", params={"sandbox_id": box.sandbox_id})
    assert left.json["checkpoints"] == []


@pytest.mark.newest_sdk
def test_forks_have_their_own_time_and_tokens(e2b, box, native, sandboxes):
    native(box).sh("echo kept > /dev/shm/note")
    forks = box.fork(count=2, timeout=500)
    for fork in forks:
        sandboxes.adopt(fork.sandbox_id)
    for fork in forks:
        assert fork.commands.run("cat /dev/shm/note").stdout == "kept\n"
        assert 200 < seconds_left(fork) <= 500
    assert len({each.traffic_access_token for each in (box, *forks)}) == 3
    with pytest.raises(e2b.SandboxNotFoundException):
        e2b.Sandbox.fork("absent")


@pytest.mark.newest_sdk
def test_a_repeated_create_makes_one_sandbox(create):
    key = secrets.token_hex(8)
    assert create(idempotency_key=key).sandbox_id == create(idempotency_key=key).sandbox_id


def test_metrics(shared_box):
    latest = shared_box.get_metrics()[-1]
    assert latest.cpu_count == 1
    assert 0 < latest.mem_used < latest.mem_total <= 512 << 20
    assert 0 < latest.disk_used < latest.disk_total
    assert shared_box.get_metrics(end=datetime.now(UTC) - timedelta(days=1)) == []


def test_the_async_sdk(e2b, run_async):
    async def live():
        mark = {"run": secrets.token_hex(4)}
        async with await e2b.AsyncSandbox.create(metadata=mark) as box:
            await box.set_timeout(1000)
            await box.pause()
            (found,) = await e2b.AsyncSandbox.list(e2b.SandboxQuery(metadata=mark)).next_items()
            assert (found.sandbox_id, found.state) == (box.sandbox_id, "paused")
            again = await e2b.AsyncSandbox.connect(box.sandbox_id)
            assert (await again.get_info()).state == "running"
        assert await e2b.AsyncSandbox.kill(box.sandbox_id) is False

    run_async(live())
