-- See CreateSandboxRequest in api.proto.
ALTER TABLE sandboxes
    ADD manual_wake       boolean NOT NULL DEFAULT false,
    ADD awake_seconds     bigint NOT NULL DEFAULT 0,
    ADD suspend_at_expiry boolean NOT NULL DEFAULT false,
    ADD retention_seconds bigint NOT NULL DEFAULT 0,
    ADD annotation        text NOT NULL DEFAULT '',
    ADD state_since       timestamptz NOT NULL DEFAULT now();

-- With `awake_seconds`, `expires_at` is the end of this run while it is awake, and the end of its
-- retention while it is asleep. No change of state can leave it meaning the other.
CREATE FUNCTION follow_lifetime() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state <> OLD.state THEN
        NEW.state_since := now();
    END IF;
    IF NEW.awake_seconds = 0 THEN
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
CREATE TRIGGER follow BEFORE UPDATE OF state, retention_seconds ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION follow_lifetime();
