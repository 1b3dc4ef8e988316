-- What a snapshot takes in the store. A snapshot shares objects with its previous, so a family is a
-- tree. A line is one path down it: the first snapshot made from another carries its line on, and
-- each later one starts a branch. The sizes are NULL for a snapshot from before this migration.
ALTER TABLE snapshots
    ADD COLUMN whole_bytes   bigint, -- all the objects that it uses, whichever snapshot wrote them
    ADD COLUMN running_bytes bigint, -- what it and all its ancestors added
    ADD COLUMN line_id       text COLLATE "C",
    ADD COLUMN branched_from text,   -- the previous of its line's first
    ADD COLUMN carried_on    boolean NOT NULL DEFAULT false;

-- Takes a StoreSnapshotResponse's sizes. A repeated call reports nothing added, and a node of an
-- earlier release no whole; the most that either can be stands in for it.
CREATE FUNCTION weigh_snapshot(snapshot text, previous text, added bigint, whole bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    parent  snapshots;
    carries boolean;
BEGIN
    SELECT * INTO parent FROM snapshots WHERE id = previous;
    UPDATE snapshots SET carried_on = true WHERE id = (
        SELECT id FROM snapshots WHERE id = previous AND line_id IS NOT NULL AND NOT carried_on
        FOR NO KEY UPDATE SKIP LOCKED);
    carries := FOUND;
    UPDATE snapshots
    SET whole_bytes = coalesce(nullif(whole, 0), coalesce(parent.whole_bytes, 0) + added),
        running_bytes = coalesce(parent.running_bytes, 0) + coalesce(nullif(added, 0), whole),
        line_id = CASE WHEN carries THEN parent.line_id ELSE snapshot END,
        branched_from = CASE WHEN carries THEN parent.branched_from ELSE previous END
    WHERE id = snapshot;
END $$;

-- No less than what these projects' checkpoints keep in the store. A snapshot counts for what was
-- added since the last one before it that counts, and never for more than its whole. What a volume
-- holds now is paid for by its size, so that is taken off again.
CREATE FUNCTION checkpoint_bytes(within text[]) RETURNS bigint
LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    RETURN (
        WITH own AS (SELECT snapshot_id, stored_bytes FROM checkpoints WHERE project_id = ANY (within)),
        held AS (
            SELECT id, bool_or(paid) AS paid, sum(bytes) AS unweighed_bytes FROM (
                SELECT snapshot_id, false, stored_bytes FROM own UNION ALL
                SELECT contents_id, false, 0 FROM own JOIN captured_drives USING (snapshot_id) UNION ALL
                SELECT contents_id, true, 0 FROM volumes WHERE project_id = ANY (within)
            ) t (id, paid, bytes) GROUP BY id),
        kept AS (SELECT * FROM held JOIN snapshots USING (id)),
        charged AS (
            SELECT k.family_id, coalesce(
                least(k.whole_bytes, k.running_bytes - coalesce(
                    lag(k.running_bytes) OVER (PARTITION BY k.line_id ORDER BY k.running_bytes),
                    CASE WHEN trunk.id IS NOT NULL THEN coalesce(trunk.running_bytes, 0) END))
                - k.whole_bytes * k.paid::integer,
                k.unweighed_bytes) AS bytes
            FROM kept k LEFT JOIN snapshots trunk
                ON trunk.id = k.branched_from AND k.branched_from IN (SELECT id FROM held))
        SELECT coalesce(sum(bytes), 0)
        FROM (SELECT greatest(sum(bytes), 0) AS bytes FROM charged GROUP BY family_id) families);
END $$;

-- How much an organisation or a project uses of one field of a berth.v1.Usage.
CREATE OR REPLACE FUNCTION usage_of(tenant text, field text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    within text[] := ARRAY(SELECT id FROM projects WHERE id = tenant OR org_id = tenant);
BEGIN
    IF field = 'sandboxes' THEN
        RETURN (SELECT count(*) FROM sandboxes WHERE live_project_id = ANY (within));
    ELSIF field = 'storage_bytes' THEN
        RETURN (SELECT coalesce(sum(bytes), 0) FROM (
            SELECT quota_disk FROM sandboxes WHERE live_project_id = ANY (within) UNION ALL
            SELECT size_bytes FROM volumes WHERE project_id = ANY (within) UNION ALL
            SELECT checkpoint_bytes(within)) t (bytes));
    END IF;
    -- A sandbox takes its share from the moment that an operation sets out to start it.
    RETURN (SELECT coalesce(sum(CASE field WHEN 'cpus' THEN quota_cpus
                                           WHEN 'memory_bytes' THEN quota_memory ELSE 1 END), 0)
            FROM sandboxes s
            WHERE live_project_id = ANY (within)
              AND (state IN ('running', 'paused') OR move_tries > 0
                   OR operation_id IS NOT NULL AND (state = 'creating' OR EXISTS (
                      SELECT FROM operations o
                      WHERE o.id = s.operation_id AND o.kind IN ('wake', 'rollback')))));
END $$;
