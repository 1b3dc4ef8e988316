-- A template's version, as far as its snapshots go. The template service has the rest.
CREATE TABLE versions (
    id              text PRIMARY KEY, -- that of the operation that builds it
    project_id      text NOT NULL,
    template        text NOT NULL,
    -- Set once no name points at it. From then on, its snapshots go when nothing rests on them.
    retire_at       timestamptz,
    live_project_id text REFERENCES projects
                    GENERATED ALWAYS AS (CASE WHEN retire_at IS NULL THEN project_id END) STORED
);
CREATE INDEX ON versions (project_id, template);

CREATE TABLE builds (
    id         text PRIMARY KEY REFERENCES operations ON DELETE CASCADE,
    seq        bigserial,
    project_id text NOT NULL,
    template   text NOT NULL,
    version    text NOT NULL,
    upload     text NOT NULL CHECK (upload IN ('awaited', 'arriving', 'done')),
    machine_id text,                       -- its builder, once that can take the upload
    stop_code  integer NOT NULL DEFAULT 0, -- the error that it has been asked to end with
    stop_cause text NOT NULL DEFAULT ''
);
CREATE INDEX ON builds (project_id, seq);

CREATE TABLE build_logs (
    build_id text NOT NULL REFERENCES builds ON DELETE CASCADE,
    seq      bigserial,
    data     bytea NOT NULL,
    PRIMARY KEY (build_id, seq)
);

-- The disk of a template's last builder, which the next one boots from.
CREATE TABLE build_caches (
    project_id  text NOT NULL REFERENCES projects ON DELETE CASCADE,
    template    text NOT NULL,
    tools       text NOT NULL, -- the digests of the base image and the builder's programs
    snapshot_id text NOT NULL REFERENCES snapshots,
    saved_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project_id, template)
);
CREATE INDEX ON build_caches (snapshot_id);
CREATE TRIGGER release AFTER DELETE OR UPDATE OF snapshot_id ON build_caches
    FOR EACH ROW EXECUTE FUNCTION release_snapshots('snapshot_id');

-- Waiters know a build by its id, as they do a sandbox. The argument names the column with it.
CREATE FUNCTION announce_build() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('berth_sandboxes', to_jsonb(NEW) ->> TG_ARGV[0]);
    RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER UPDATE ON builds
    FOR EACH ROW EXECUTE FUNCTION announce_build('id');
CREATE TRIGGER announce AFTER INSERT ON build_logs
    FOR EACH ROW EXECUTE FUNCTION announce_build('build_id');
CREATE TRIGGER announce_build AFTER UPDATE OF state ON operations
    FOR EACH ROW WHEN (NEW.kind = 'build') EXECUTE FUNCTION announce_build('id');
