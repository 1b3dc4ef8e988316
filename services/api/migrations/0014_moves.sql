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
