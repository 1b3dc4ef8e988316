"""The bounds on the search that a signed URL causes if it names no sandbox."""

from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

pytestmark = pytest.mark.newest_sdk

WAITING_MAX = 128
SEARCHED_MAX = 4096


def signed_path(box):
    return "/files" + box.download_url("/etc/hostname").split("/files")[1]


def test_only_so_many_searches_wait(stack, box):
    http, path = stack.http.with_key(None), signed_path(box)
    forged = path.replace("hostname", "shadow")
    with ThreadPoolExecutor(WAITING_MAX + 2) as pool:
        with stack.fault("signed-url-search", "hold") as fault:
            calls = [pool.submit(http.get, forged, expect=401)]
            fault.wait()
            calls += [pool.submit(http.get, forged, expect=None) for _ in range(WAITING_MAX + 1)]
            assert next(as_completed(calls, 300)).result().status == 429
            http.get(path, headers={"E2b-Sandbox-Id": box.sandbox_id})
        assert sorted(call.result().status for call in calls) == [401] * (WAITING_MAX + 1) + [429]
    http.get(path)


def test_only_the_newest_sandboxes_are_searched(stack, create):
    def add_newer(first, last):
        columns = "project_id, state, reason, spec, labels, defaults, policy, idle_seconds, "
        columns += "checkpoint_seconds, keep_checkpoints"
        stack.psql(
            f"SET search_path = berth_api; INSERT INTO sandboxes (id, {columns})"
            f" SELECT 'crowd' || n, {columns} FROM sandboxes, generate_series({first}, {last}) n"
            f" WHERE id = '{box.sandbox_id}'"
        )

    box = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    http, path = stack.http.with_key(None), signed_path(box)
    [[running]] = stack.psql(
        "SELECT count(*) FROM berth_api.sandboxes"
        f" WHERE state = 'running' AND id <> '{box.sandbox_id}'"
    )
    room = SEARCHED_MAX - int(running) - 1
    try:
        box.pause()
        add_newer(1, room)
        http.get(path)
        box.pause()
        add_newer(0, 0)
        http.get(path, expect=401)
        http.get(path, headers={"E2b-Sandbox-Id": box.sandbox_id})
    finally:
        stack.psql("SET search_path = berth_api; DELETE FROM sandboxes WHERE id LIKE 'crowd%'")
