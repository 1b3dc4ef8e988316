"""One api with 200 stand-in nodes: creates beside pgbench, and among many suspended sandboxes."""

import contextlib
import os
import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h2load
import pgbench
import stand_in_nodes
from figure import Effort, Figure, alternate, cpu_seconds
from gateway import CONNECTIONS
from support import Namespace, Stack, wait_until
from support.authority import Authority

NODES = 200
SUSPENDED = 100_000
BURST = 1500
TARGET = 0.2  # creates for each of pgbench's commits
LISTINGS = {
    "list a page": "/v1/sandboxes",
    "list by a rare state": "/v1/sandboxes?state=paused",
    "list by a rare label": "/v1/sandboxes?label=number%3D7",
}

# What suspending would have left of each: its row, snapshot, label and events. Triggers are off,
# so that the api is not woken for every one.
ADD_SUSPENDED = """
SET search_path = berth_api; SET session_replication_role = replica;
CREATE TEMP TABLE fresh AS
    SELECT n, md5(n::text) AS id, ARRAY['number=' || n] AS labels
    FROM generate_series({first}, {last}) n;
INSERT INTO snapshots (id, project_id, foundation_id, family_id, prefix, digest, operation_id,
                       has_memory, cpus, memory_bytes, disk_bytes)
    SELECT 'berth' || f.id, p.id, base_id, f.id, f.id, f.id, f.id, true, 1, 1, 1
    FROM fresh f, pools, projects p;
INSERT INTO sandboxes (id, project_id, state, reason, spec, labels, defaults, policy, snapshot_id,
                       idle_seconds, checkpoint_seconds, keep_checkpoints)
    SELECT f.id, project_id, 'suspended', 'on request', spec, f.labels, defaults, policy,
           'berth' || f.id, idle_seconds, 0, 3
    FROM fresh f, (SELECT * FROM sandboxes ORDER BY seq LIMIT 1) AS model;
INSERT INTO labels SELECT project_id, hashtextextended(f.labels[1], 0), seq
    FROM fresh f JOIN sandboxes USING (id);
INSERT INTO events (sandbox_id, state, reason)
    SELECT id, state, '' FROM fresh, unnest('{{creating,running,suspended}}'::text[]) state;
"""


def rate(stack: Stack, path: str, count: int, connections: int, *flags: object) -> float:
    """Requests a second."""
    headers = ["-H", f"Authorization: Bearer {stack.key}", "-H", "Content-Type: application/json"]
    load = ["-n", count, "-c", connections, *headers, *flags]
    report = stack.run("h2load", "--h1", *load, stack.url + path, timeout=600).out
    return h2load.requests_a_second(report, count)


def times_among(
    stack: Stack, first: int, last: int, body: Path, effort: Effort
) -> dict[str, float]:
    """Milliseconds for a call, one at a time, with that many sandboxes suspended."""
    stack.psql(ADD_SUSPENDED.format(first=first, last=last))
    stack.psql("VACUUM ANALYZE")
    stack.psql("CHECKPOINT")
    trials = {name: partial(rate, stack, path, 100, 1) for name, path in LISTINGS.items()}
    trials["create"] = partial(rate, stack, "/v1/sandboxes", 50, 1, "-d", body)
    rates = alternate(effort.rounds(7), *trials.values())
    return {name: 1000 / statistics.median(one) for name, one in zip(trials, rates, strict=True)}


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[tuple[Stack, int]]:
    """With the stand-ins' pid. The calling thread is inside their namespace meanwhile."""
    authority = Authority(folder)
    settings = {
        "BERTH_ROLE": "control",
        "BERTH_CONTROL_ADDRESS": "127.0.0.1",
        "BERTH_TLS_DIR": authority.issue_host("unused"),
        "BERTH_WARM_POOL": 0,
        "BERTH_FAULT_DIR": None,
    }
    with (
        Namespace() as netns,
        netns.entered(),
        Stack(settings) as stack,
        stand_in_nodes.joined(stack, authority, NODES) as stand_ins,
    ):
        stack.http.post("/v1/sandboxes", {})
        stack.psql("UPDATE berth_api.nodes SET inspect_at = now()")
        holders = "SELECT count(*) FROM berth_api.cached_snapshots, berth_api.pools"
        holders += " WHERE snapshot_id = base_id"
        wait_until(lambda: stack.psql(holders) == [[str(NODES)]], "every node to have the base")
        yield stack, stand_ins


def beside_pgbench(stack: Stack, stand_ins: int, body: Path, effort: Effort) -> Iterator[Figure]:
    count, rounds = effort.size(BURST), effort.rounds(3)
    spent_us = []

    def burst() -> float:
        before = cpu_seconds(stand_ins)
        creates = rate(stack, "/v1/sandboxes", count, CONNECTIONS, "-d", body)
        spent_us.append((cpu_seconds(stand_ins) - before) * 1e6 / count)
        return creates

    commit = partial(pgbench.commits_a_second, stack, CONNECTIONS, effort)
    singly = partial(pgbench.commits_a_second, stack, 1, effort)
    ours, theirs, alone = map(statistics.median, alternate(rounds, burst, commit, singly))
    ((used,),) = stack.psql("SELECT count(DISTINCT node_id) FROM berth_api.machines")
    assert int(used) > 0.9 * NODES
    name = f"creates by one api across {NODES} nodes"
    yield Figure(name, "/s", ours, theirs, "pgbench's commits", TARGET, at_least=True)
    yield Figure(f"{name}, beside one connection", "/s", ours, alone, "pgbench's commits", None)

    allowed_us = len(os.sched_getaffinity(0)) * 1e6 / (TARGET * theirs)
    allowed = allowed_us, "all that the target leaves a create"
    name = "the stand-in nodes' CPU time for a create"
    yield Figure(name, "µs", statistics.median(spent_us), *allowed, None)


def measure(effort: Effort) -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        cluster(folder := Path(scratch)) as (stack, stand_ins),
    ):
        body = folder / "create.json"
        body.write_text("{}")
        rate(stack, "/v1/sandboxes", effort.size(BURST), CONNECTIONS, "-d", body)

        most = effort.size(SUSPENDED)
        few = times_among(stack, 1, most // 10, body, effort)
        many = times_among(stack, most // 10 + 1, most, body, effort)
        for name, time in many.items():
            baseline = few[name], f"with {most // 10:,}"
            yield Figure(f"{name}, {most:,} suspended", "ms", time, *baseline, 1.5)
        yield from beside_pgbench(stack, stand_ins, body, effort)
