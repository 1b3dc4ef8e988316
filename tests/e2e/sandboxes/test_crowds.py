"""Timers and gauges among many sandboxes, most of which are only rows."""

import contextlib
import subprocess

import pytest

from operations.monitor import Monitor
from support import Stack, wait_until

STATES = ("creating", "running", "paused", "suspended", "failed")
OWNER = 42  # the lock of a replica that a test stands in for


@pytest.fixture(scope="module")
def monitor():
    return Monitor()


@pytest.fixture(scope="module")
def stack(monitor):
    with Stack({"BERTH_WARM_POOL": 0, "BERTH_API_MONITOR_LISTEN": monitor.address}) as own:
        yield own


def sql(stack, statements):
    return stack.psql(f"SET search_path = berth_api; {statements}")


def copies(model, name, count, changes):
    """SQL that adds sandboxes with no machine, as NAME1, NAME2 and so on."""
    columns = """project_id, reason, spec, labels, defaults, policy, idle_seconds,
                 checkpoint_seconds, keep_checkpoints"""
    return f"""INSERT INTO sandboxes (id, {columns}) SELECT '{name}' || n, {columns}
               FROM sandboxes, generate_series(1, {count}) n WHERE id = '{model}';
               UPDATE sandboxes SET {changes} WHERE id LIKE '{name}%' AND state = 'creating';"""


def await_expiry(stack, model, name, count=1):
    sql(stack, copies(model, name, count, "state = 'suspended', expires_at = now()"))
    left = f"SELECT id FROM sandboxes WHERE id LIKE '{name}%' AND state <> 'deleted'"
    wait_until(lambda: not sql(stack, left), "their lifetimes to end")


@contextlib.contextmanager
def eight_snapshots(stack, model, node, kind):
    """Another replica is storing eight sandboxes of this node."""
    held = f"state = 'running', node_id = '{node}', suspend_at_expiry = true, operation_id = id"
    psql = [*stack.postgres_tool("psql"), "-XqAt"]
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as replica:
        replica.stdin.write(f"SELECT pg_try_advisory_lock({OWNER});\n".encode())
        replica.stdin.flush()
        assert replica.stdout.readline() == b"t\n"
        sql(
            stack,
            f"""{copies(model, "busy", 8, held)}
                SELECT journal_operation(id, '{kind}', NULL, id, '', '', {OWNER}, 0)
                FROM sandboxes WHERE id LIKE 'busy%'""",
        )
        try:
            yield
        finally:
            sql(
                stack,
                """DELETE FROM operations WHERE id LIKE 'busy%';
                   DELETE FROM sandboxes WHERE id LIKE 'busy%'""",
            )


@pytest.mark.parametrize(("lock", "status"), [("lock", 409), ("lock_shared", 200)])
def test_one_who_asks_after_a_dead_replica_does_not_pass_for_it(stack, lock, status):
    """A replica holds its lock alone, and those that ask whether it lives share it."""
    call = {"headers": {"Idempotency-Key": lock}}
    stack.http.post("/v1/nodes/local:undrain", {}, **call)
    sql(stack, f"UPDATE idempotency_keys SET reply = NULL, owner = {OWNER + status}")
    psql = [*stack.postgres_tool("psql"), "-XqAt"]
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdin.write(f"SELECT pg_try_advisory_{lock}({OWNER + status});\n".encode())
        other.stdin.flush()
        assert other.stdout.readline() == b"t\n"
        stack.http.post("/v1/nodes/local:undrain", {}, expect=status, **call)


def test_one_node_s_snapshots_do_not_hold_up_another_s(stack, sandbox):
    with eight_snapshots(stack, sandbox, "elsewhere", "rolling"):
        stack.berth("set", sandbox, "--idle", "1s")
        wait_until(lambda: sandbox.state == "suspended", "an idle suspend")


@pytest.mark.parametrize("kind", ["idle", "expire"])
def test_a_run_s_end_waits_for_a_slot_on_its_node_but_a_deletion_does_not(stack, sandboxes, kind):
    settings = {"awake_seconds": 900, "suspend_at_expiry": True}
    sandbox = sandboxes.adopt(stack.http.post("/v1/sandboxes", settings).json["id"])
    with eight_snapshots(stack, sandbox, "local", kind):
        sql(stack, f"UPDATE sandboxes SET expires_at = now() WHERE id = '{sandbox}'")
        for turn in range(2):  # so that a whole round has seen it due
            await_expiry(stack, sandbox, f"{kind}{turn}x")
        assert sql(stack, f"SELECT kind FROM operations WHERE sandbox_id = '{sandbox}'") == [
            ["create"]
        ]
    wait_until(lambda: sandbox.state == "suspended", "its run to end")


def test_a_crowd_that_expires_together_is_deleted_once_each(stack, shared_sandbox):
    await_expiry(stack, shared_sandbox, "crowd", 200)
    ended = "SELECT kind, state, count(*) FROM operations WHERE sandbox_id LIKE 'crowd%'"
    assert sql(stack, f"{ended} GROUP BY 1, 2") == [["expire", "succeeded", "200"]]


def test_the_gauge_follows_each_change_of_state(stack, shared_sandbox, monitor):
    def assert_is_true():
        counts = dict(sql(stack, "SELECT state, count(*) FROM sandboxes GROUP BY 1"))
        (family,) = (each for each in monitor.families() if each.name == "berth_sandboxes")
        shown = {sample.labels["state"]: sample.value for sample in family.samples}
        assert shown == {state: int(counts.get(state, 0)) for state in STATES}

    sql(stack, copies(shared_sandbox, "moved", 3, "operation_id = 'none'"))
    for state in ("running", "failed", "suspended", "suspended", "paused", "suspended"):
        assert_is_true()
        sql(stack, f"UPDATE sandboxes SET state = '{state}' WHERE id IN ('moved1', 'moved2')")
    tallies = "SELECT state FROM state_tallies"
    wait_until(lambda: len(sql(stack, tallies)) <= 2, "the janitor to add them up")
    assert_is_true()


def test_a_scrape_reads_no_suspended_sandbox(stack, shared_sandbox, monitor):
    def rows_read():
        """PostgreSQL has a connection's figures for sure only once it has ended."""
        connections = "SELECT pid FROM pg_stat_activity WHERE usename = 'berth_api'"
        old = sql(stack, connections)
        assert old
        stack.kill("api")
        wait_until(lambda: all(pid not in old for pid in sql(stack, connections)), "their end")
        figures = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables"
        return int(sql(stack, f"{figures} WHERE relid = 'sandboxes'::regclass")[0][0])

    count, scrapes = 5000, 20
    suspended = monitor.value("berth_sandboxes", state="suspended") + count
    sql(stack, copies(shared_sandbox, "asleep", count, "state = 'suspended'"))
    stack.psql("VACUUM ANALYZE berth_api.sandboxes")
    before = rows_read()
    for _ in range(scrapes):
        assert monitor.value("berth_sandboxes", state="suspended") == suspended
    assert rows_read() - before < count
