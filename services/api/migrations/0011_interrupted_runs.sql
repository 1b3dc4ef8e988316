-- A drain, as by `berth down`, is not its owner's doing and so ends no run. The sandbox is
-- suspended, but its time goes on, and any call wakes it.
ALTER TABLE sandboxes ADD interrupted boolean NOT NULL DEFAULT false;
CREATE INDEX ON sandboxes (live_project_id) WHERE interrupted;

CREATE OR REPLACE FUNCTION follow_lifetime() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state <> OLD.state THEN
        NEW.interrupted := NEW.awake_seconds > 0 AND (OLD.state, NEW.state) = ('running', 'suspended');
        IF NEW.interrupted THEN
            NEW.interrupted :=
                EXISTS (SELECT FROM operations WHERE id = NEW.operation_id AND kind = 'evacuate');
        END IF;
    END IF;
    IF (NEW.state, NEW.interrupted) <> (OLD.state, OLD.interrupted) THEN
        NEW.state_since := now();
    END IF;
    IF NEW.awake_seconds = 0 OR NEW.interrupted OR OLD.interrupted AND NEW.state = 'running' THEN
        RETURN NEW;
    END IF;
    IF NEW.state = 'suspended' OR NEW.state = 'failed' AND NEW.suspend_at_expiry THEN
        NEW.expires_at := NEW.state_since + nullif(NEW.retention_seconds, 0) * interval '1 s';
    ELSIF NEW.state = 'running' AND OLD.state IN ('creating', 'suspended', 'failed') THEN
        NEW.expires_at := now() + coalesce(
            CASE WHEN OLD.state = 'creating' THEN OLD.expires_at - OLD.created_at END,
            NEW.awake_seconds * interval '1 s');
    END IF;
    RETURN NEW;
END $$;
DROP TRIGGER follow ON sandboxes;
CREATE TRIGGER follow BEFORE UPDATE OF state, retention_seconds, interrupted ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION follow_lifetime();
