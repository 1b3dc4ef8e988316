-- The journal. A row is written before its work starts, and whatever the work makes names it.
CREATE TABLE operations (
    id            text PRIMARY KEY,
    kind          text NOT NULL,
    project_id    text,          -- NULL for Berth's own work, which no key can see
    sandbox_id    text,
    request       bytea NOT NULL,
    cause         text NOT NULL,
    owner         bigint NOT NULL, -- the advisory lock that its api holds while it lives
    attempts_left integer NOT NULL, -- how often to run it again if that api dies
    state         text NOT NULL DEFAULT 'running'
                  CHECK (state IN ('running', 'succeeded', 'failed')),
    progress      text NOT NULL DEFAULT '',
    error_code    integer NOT NULL DEFAULT 0,
    error_message text NOT NULL DEFAULT '',
    result        bytea,
    created_at    timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON operations (id) WHERE state = 'running';
CREATE INDEX ON operations (created_at);

CREATE TABLE idempotency_keys (
    token        text PRIMARY KEY, -- a digest of the API key's id, the project and the key
    request_hash bytea NOT NULL,
    owner        bigint,           -- as in operations, while the first call runs
    reply        bytea,            -- sealed under the caller's API key
    created_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON idempotency_keys (created_at);

-- An image, a base or a sandbox's state. It exists once `digest` is set.
CREATE TABLE snapshots (
    id            text PRIMARY KEY,
    project_id    text NOT NULL,  -- whose data key seals it; 'system' for images and bases
    shared_name   text,           -- what an image or base was made from
    foundation_id text REFERENCES snapshots,
    family_id     text NOT NULL,  -- snapshots of one family may share objects
    prefix        text NOT NULL,
    digest        text,
    operation_id  text NOT NULL,
    has_memory    boolean NOT NULL,
    cpus          integer NOT NULL,
    memory_bytes  bigint NOT NULL,
    disk_bytes    bigint NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX ON snapshots (shared_name) WHERE digest IS NOT NULL;
CREATE INDEX ON snapshots (operation_id) WHERE digest IS NULL;
CREATE INDEX ON snapshots (family_id);
CREATE INDEX ON snapshots (foundation_id);

-- Snapshots that lost a user, and may now have none.
CREATE TABLE released_snapshots (
    seq bigserial PRIMARY KEY,
    id  text NOT NULL
);

-- Snapshots that are gone, but may still have objects in the store.
CREATE TABLE dead_snapshots (
    id         text PRIMARY KEY,
    project_id text NOT NULL,
    family_id  text NOT NULL,
    prefix     text NOT NULL,
    collect_at timestamptz -- NULL while its objects wait for a relative to die
);
CREATE INDEX ON dead_snapshots (collect_at) WHERE collect_at IS NOT NULL;
CREATE INDEX ON dead_snapshots (family_id);

-- A disk, a network and a VM on the node, all under this one id.
CREATE TABLE machines (
    id           text PRIMARY KEY,
    state        text NOT NULL DEFAULT 'preparing' CHECK (state IN (
                     'preparing', -- its operation's, and doomed if that ends without placing it
                     'pooled',
                     'placed',
                     'stopped',   -- its VM died; the disk is kept
                     'doomed')),
    operation_id text NOT NULL,
    sandbox_id   text,
    source_id    text NOT NULL REFERENCES snapshots,
    latest_id    text NOT NULL REFERENCES snapshots, -- its last snapshot, or else its source
    latest_has_its_memory boolean NOT NULL,          -- false from a boot until the first capture
    memory_bytes bigint NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now()
);

-- Whether `wanted` more bytes fit beside the other sandboxes'. Pooled machines give way, so they do
-- not count. The lock is held until the caller's transaction ends.
CREATE FUNCTION has_room(sandbox text, wanted bigint, capacity bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1, 1);
    RETURN wanted + (SELECT coalesce(sum(memory_bytes), 0) FROM machines
                     WHERE state IN ('preparing', 'placed') AND sandbox_id <> sandbox) <= capacity;
END $$;

CREATE TABLE pools (
    base_id    text PRIMARY KEY REFERENCES snapshots,
    is_default boolean NOT NULL DEFAULT false,
    used_at    timestamptz NOT NULL DEFAULT now()
);

CREATE SEQUENCE generations;

CREATE TABLE sandboxes (
    id                 text PRIMARY KEY,
    seq                bigserial,
    project_id         text NOT NULL,
    -- A deleted sandbox's row stays a while for its events, and must not keep its project.
    live_project_id    text REFERENCES projects
                       GENERATED ALWAYS AS (CASE WHEN state <> 'deleted' THEN project_id END) STORED,
    state              text NOT NULL DEFAULT 'creating' CHECK (state IN (
                           'creating', 'running', 'paused', 'suspended', 'failed', 'deleted')),
    reason             text NOT NULL,
    spec               bytea NOT NULL,  -- berth.v1.Sandbox, with the fields that never change
    labels             text[] NOT NULL, -- the spec's again, as 'key=value'
    defaults           bytea NOT NULL,  -- its template's berth.v1.CommandDefaults
    policy             bytea NOT NULL,  -- berth.v1.Policy
    parent_id          text,
    operation_id       text,            -- the one operation that may change it now
    machine_id         text UNIQUE REFERENCES machines,
    snapshot_id        text REFERENCES snapshots, -- the latest state that it can go back to
    epoch              bigint NOT NULL DEFAULT 0,
    generation         bigint NOT NULL DEFAULT 0,
    stale              boolean NOT NULL DEFAULT false, -- its machine may not match this row
    idle_seconds       bigint NOT NULL,
    checkpoint_seconds bigint NOT NULL,
    keep_checkpoints   integer NOT NULL,
    created_at         timestamptz NOT NULL DEFAULT now(),
    active_at          timestamptz NOT NULL DEFAULT now(),
    checkpointed_at    timestamptz NOT NULL DEFAULT now(),
    retry_at           timestamptz NOT NULL DEFAULT now(), -- timers hold off after a failure
    expires_at         timestamptz,
    deleted_at         timestamptz,
    secrets_forgotten  boolean NOT NULL DEFAULT false
);
CREATE INDEX ON sandboxes (live_project_id, seq);
CREATE INDEX ON sandboxes (state) WHERE state IN ('running', 'paused');
CREATE INDEX ON sandboxes (operation_id) WHERE operation_id IS NOT NULL;
CREATE INDEX ON sandboxes (snapshot_id) WHERE snapshot_id IS NOT NULL;
CREATE INDEX ON sandboxes (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX ON sandboxes (deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX ON sandboxes (id) WHERE deleted_at IS NOT NULL AND NOT secrets_forgotten;

CREATE TABLE checkpoints (
    id           text PRIMARY KEY,
    seq          bigserial,
    project_id   text NOT NULL REFERENCES projects,
    sandbox_id   text NOT NULL,
    snapshot_id  text NOT NULL REFERENCES snapshots,
    spec         bytea NOT NULL, -- these two are the sandbox's, which it may outlive
    defaults     bytea NOT NULL,
    rolling      boolean NOT NULL,
    stored_bytes bigint NOT NULL,
    paused_ms    bigint NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON checkpoints (project_id, seq);
CREATE INDEX ON checkpoints (sandbox_id, seq);
CREATE INDEX ON checkpoints (snapshot_id);

CREATE TABLE events (
    sandbox_id text NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    seq        bigserial,
    state      text NOT NULL,
    reason     text NOT NULL,
    time       timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (sandbox_id, seq)
);

-- No change of state can miss its event, or leave a waiter asleep.
CREATE FUNCTION announce_sandbox() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (NEW.state, NEW.epoch) <> (OLD.state, OLD.epoch) THEN
        INSERT INTO events (sandbox_id, state, reason) VALUES (NEW.id, NEW.state, NEW.reason);
    END IF;
    PERFORM pg_notify('berth_sandboxes', NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER UPDATE OF state, epoch, operation_id ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION announce_sandbox();

-- Its arguments name the columns that refer to snapshots.
CREATE FUNCTION release_snapshots() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO released_snapshots (id)
    SELECT to_jsonb(OLD) ->> name FROM unnest(TG_ARGV) AS name
    WHERE to_jsonb(OLD) ->> name IS NOT NULL
      AND to_jsonb(OLD) ->> name IS DISTINCT FROM to_jsonb(NEW) ->> name;
    RETURN NULL;
END $$;
CREATE TRIGGER release AFTER DELETE OR UPDATE OF latest_id ON machines
    FOR EACH ROW EXECUTE FUNCTION release_snapshots('source_id', 'latest_id');

CREATE FUNCTION release_snapshot() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.snapshot_id IS NOT NULL AND OLD.snapshot_id IS DISTINCT FROM NEW.snapshot_id THEN
        INSERT INTO released_snapshots (id) VALUES (OLD.snapshot_id);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER release AFTER UPDATE OF snapshot_id ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION release_snapshot();
CREATE TRIGGER release AFTER DELETE ON checkpoints
    FOR EACH ROW EXECUTE FUNCTION release_snapshot();

-- A new ceiling reaches running sandboxes even if the api dies right after committing it.
CREATE FUNCTION outdate_sandboxes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sandboxes SET stale = true
    WHERE state IN ('running', 'paused') AND project_id IN (
        SELECT id FROM projects WHERE NEW.id IN (id, org_id));
    RETURN NULL;
END $$;
CREATE TRIGGER outdate AFTER UPDATE OF ceiling ON orgs FOR EACH ROW
    WHEN (OLD.ceiling IS DISTINCT FROM NEW.ceiling) EXECUTE FUNCTION outdate_sandboxes();
CREATE TRIGGER outdate AFTER UPDATE OF ceiling ON projects FOR EACH ROW
    WHEN (OLD.ceiling IS DISTINCT FROM NEW.ceiling) EXECUTE FUNCTION outdate_sandboxes();

-- Discards what an operation made and did not put to use. This is the whole of undoing one, but
-- for setting its VM running again.
CREATE FUNCTION sweep_operation(operation text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE machines SET state = 'doomed' WHERE operation_id = operation AND state = 'preparing';
    -- An upload that was cut off may still be writing, so its objects are left a moment.
    WITH unfinished AS (
        DELETE FROM snapshots WHERE operation_id = operation AND digest IS NULL RETURNING *)
    INSERT INTO dead_snapshots
    SELECT id, project_id, family_id, prefix, now() + interval '3 seconds' FROM unfinished;
END $$;

-- Ends an operation, whether it succeeded or failed, and lets go of its sandboxes.
CREATE FUNCTION finish_operation(operation text, api bigint, code integer, message text, reply bytea)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE operations
    SET state = CASE code WHEN 0 THEN 'succeeded' ELSE 'failed' END,
        progress = '', error_code = code, error_message = message, result = reply
    WHERE id = operation AND owner = api AND state = 'running';
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM sweep_operation(operation);
    IF code <> 0 THEN
        UPDATE sandboxes SET retry_at = now() + interval '3 seconds' WHERE operation_id = operation;
        UPDATE sandboxes
        SET state = 'deleted', reason = 'could not be created: ' || message, snapshot_id = NULL,
            expires_at = NULL, deleted_at = now()
        WHERE operation_id = operation AND state = 'creating';
        -- One that was handed a pooled machine is its caller's by now, and a wake starts it afresh.
        IF (SELECT kind FROM operations WHERE id = operation) = 'create' THEN
            UPDATE machines SET state = 'doomed' WHERE operation_id = operation AND state = 'placed';
            UPDATE sandboxes SET state = 'failed', reason = 'it could not be started: ' || message,
                machine_id = NULL, node_id = NULL
            WHERE operation_id = operation AND state = 'running';
        END IF;
    END IF;
    UPDATE sandboxes SET operation_id = NULL WHERE operation_id = operation;
END $$;
