"""A single host's rows, from before there were nodes."""

from support import ROOT

OLD_ROWS = """
INSERT INTO orgs (id, name) VALUES ('o', 'o');
INSERT INTO projects (id, org_id, name) VALUES ('p', 'o', 'p');
INSERT INTO snapshots (id, project_id, shared_name, family_id, prefix, digest, operation_id,
                       has_memory, cpus, memory_bytes, disk_bytes)
VALUES ('base', 'system', 'base v1 host1 1 100 9', 'base', 'x', 'd', 'op', true, 1, 100, 9);
INSERT INTO machines (id, state, operation_id, sandbox_id, source_id, latest_id,
                      latest_has_its_memory, memory_bytes)
SELECT id, state, 'op', sandbox, 'base', 'base', true, 100 FROM (VALUES
    ('m1', 'placed', 'awake'), ('m2', 'stopped', 'failed'), ('m3', 'pooled', NULL))
    AS m (id, state, sandbox);
INSERT INTO sandboxes (id, project_id, state, machine_id, reason, spec, labels, defaults, policy,
                       idle_seconds, checkpoint_seconds, keep_checkpoints)
SELECT id, 'p', state, machine, '', '', '{a=1}', '', '', 0, 0, 1 FROM (VALUES
    ('awake', 'running', 'm1'), ('failed', 'failed', 'm2'), ('asleep', 'suspended', NULL))
    AS s (id, state, machine);
"""

FINDINGS = """
SELECT id, booked_bytes FROM nodes;
SELECT id, coalesce(node_id, 'none') FROM sandboxes ORDER BY id;
SELECT fingerprint, (SELECT count(*) FROM labels) FROM snapshots;
UPDATE sandboxes SET machine_id = NULL; DELETE FROM machines;
SELECT id, booked_bytes FROM nodes;
"""


def test_old_machines_belong_to_the_local_node(cluster):
    files = sorted((ROOT / "services/api/migrations").glob("*.sql"))
    first = next(index for index, file in enumerate(files) if file.stem.endswith("_nodes"))
    scripts = [file.read_text() for file in files]
    scripts.insert(first, OLD_ROWS)
    scratch = "BEGIN; CREATE SCHEMA upgrade; SET search_path = upgrade;"
    assert cluster.psql("\n".join([scratch, *scripts, FINDINGS, "ROLLBACK"])) == [
        ["local", "100"],
        ["asleep", "none"],
        ["awake", "local"],
        ["failed", "local"],
        ["host1", "3"],
        ["local", "0"],
    ]
