-- Above zero between the two halves of a drain's move: the sandbox is suspended, and is to be woken
-- on another node. Each wake that fails takes one off.
ALTER TABLE sandboxes ADD COLUMN move_tries integer NOT NULL DEFAULT 0;
CREATE INDEX ON sandboxes (live_project_id) WHERE move_tries > 0;

-- Whatever changes its state next has overtaken the move, or completed it.
CREATE FUNCTION end_move() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.move_tries := 0;
    RETURN NEW;
END $$;
CREATE TRIGGER end_move BEFORE UPDATE OF state ON sandboxes
    FOR EACH ROW WHEN (OLD.move_tries > 0 AND NEW.state <> OLD.state) EXECUTE FUNCTION end_move();

-- A sandbox keeps its share of a quota while it moves, so its wake has nothing to ask for.
DROP TRIGGER quota_to_wake ON sandboxes;
CREATE TRIGGER quota_to_wake AFTER UPDATE OF operation_id ON sandboxes FOR EACH ROW
    WHEN (NEW.state IN ('suspended', 'failed') AND OLD.operation_id IS NULL
          AND NEW.operation_id IS NOT NULL AND NEW.move_tries = 0)
    EXECUTE FUNCTION admit_sandbox();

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
            SELECT stored_bytes FROM checkpoints WHERE project_id = ANY (within)) t (bytes));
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
