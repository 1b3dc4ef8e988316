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
    secrets_forgotten  boolean NOT NULL DEFAULT false,
    -- See CreateSandboxRequest in api.proto.
    manual_wake        boolean NOT NULL DEFAULT false,
    awake_seconds      bigint NOT NULL DEFAULT 0,
    suspend_at_expiry  boolean NOT NULL DEFAULT false,
    retention_seconds  bigint NOT NULL DEFAULT 0,
    annotation         text NOT NULL DEFAULT '',
    state_since        timestamptz NOT NULL DEFAULT now(),
    -- The spec's size again, where SQL can add it up.
    quota_cpus         integer NOT NULL DEFAULT 0,
    quota_memory       bigint NOT NULL DEFAULT 0,
    quota_disk         bigint NOT NULL DEFAULT 0,
    node_id            text COLLATE "C", -- its machine's
    -- A drain, as by `berth down`, is not its owner's doing and so ends no run. The sandbox is
    -- suspended, but its time goes on, and any call wakes it.
    interrupted        boolean NOT NULL DEFAULT false
);
CREATE INDEX ON sandboxes (live_project_id, seq);
CREATE INDEX ON sandboxes (state) WHERE state IN ('running', 'paused');
CREATE INDEX ON sandboxes (operation_id) WHERE operation_id IS NOT NULL;
CREATE INDEX ON sandboxes (snapshot_id) WHERE snapshot_id IS NOT NULL;
CREATE INDEX ON sandboxes (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX ON sandboxes (deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX ON sandboxes (id) WHERE deleted_at IS NOT NULL AND NOT secrets_forgotten;
CREATE INDEX ON sandboxes (live_project_id) WHERE interrupted;

-- A page of a project's sandboxes in one state, or with one label, costs the same however many
-- others there are.
CREATE INDEX ON sandboxes (live_project_id, state, seq) WHERE live_project_id IS NOT NULL;

CREATE TABLE labels (
    project_id text NOT NULL,
    digest     bigint NOT NULL, -- of 'key=value', which may be too long for an index
    seq        bigint NOT NULL, -- the sandbox's
    PRIMARY KEY (project_id, digest, seq)
);

CREATE FUNCTION index_labels() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        DELETE FROM labels WHERE project_id = OLD.project_id AND seq = OLD.seq
            AND digest = ANY (ARRAY(SELECT hashtextextended(unnest(OLD.labels), 0)));
    END IF;
    INSERT INTO labels SELECT DISTINCT NEW.project_id, hashtextextended(label, 0), NEW.seq
    FROM unnest(NEW.labels) AS label WHERE NEW.state <> 'deleted';
    RETURN NULL;
END $$;
CREATE TRIGGER label AFTER INSERT ON sandboxes
    FOR EACH ROW WHEN (NEW.labels <> '{}') EXECUTE FUNCTION index_labels();
CREATE TRIGGER relabel AFTER UPDATE OF state, labels ON sandboxes FOR EACH ROW
    WHEN (NEW.labels <> OLD.labels OR NEW.state = 'deleted' AND NEW.labels <> '{}')
    EXECUTE FUNCTION index_labels();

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

-- Nobody can be waiting for a sandbox that is only now added. One that is handed a pooled machine
-- runs from the start, and has the events of any other.
CREATE FUNCTION record_first_events() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state = 'creating' THEN
        INSERT INTO events (sandbox_id, state, reason) VALUES (NEW.id, NEW.state, NEW.reason);
    ELSE
        INSERT INTO events (sandbox_id, state, reason)
        VALUES (NEW.id, 'creating', 'on request'), (NEW.id, NEW.state, NEW.reason);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER introduce AFTER INSERT ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION record_first_events();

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

-- With `awake_seconds`, `expires_at` is the end of this run while it is awake, and the end of its
-- retention while it is asleep. No change of state can leave it meaning the other.
CREATE FUNCTION follow_lifetime() RETURNS trigger LANGUAGE plpgsql AS $$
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
CREATE TRIGGER follow BEFORE UPDATE OF state, retention_seconds, interrupted ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION follow_lifetime();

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
