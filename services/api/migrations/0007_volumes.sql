-- A volume is its last stored contents: a snapshot with a disk alone, which rests on nothing.
CREATE TABLE volumes (
    id           text PRIMARY KEY,
    project_id   text NOT NULL REFERENCES projects,
    name         text COLLATE "C" NOT NULL,
    size_bytes   bigint NOT NULL, -- its contents grow to this when they are next mounted
    contents_id  text NOT NULL REFERENCES snapshots,
    operation_id text,            -- holds it for writing, as long as that operation runs
    created_at   timestamptz NOT NULL DEFAULT now(),
    UNIQUE (project_id, name)
);
CREATE INDEX ON volumes (contents_id);

CREATE TABLE volume_snapshots (
    id          text PRIMARY KEY,
    seq         bigserial,
    volume_id   text NOT NULL REFERENCES volumes ON DELETE CASCADE,
    size_bytes  bigint NOT NULL,
    contents_id text NOT NULL REFERENCES snapshots,
    created_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON volume_snapshots (volume_id, seq);
CREATE INDEX ON volume_snapshots (contents_id);

-- A sandbox's claim on a volume, which lasts until the sandbox is deleted.
CREATE TABLE mounts (
    sandbox_id text NOT NULL REFERENCES sandboxes,
    slot       integer NOT NULL,
    volume_id  text NOT NULL REFERENCES volumes,
    path       text NOT NULL,
    read_only  boolean NOT NULL,
    PRIMARY KEY (sandbox_id, slot)
);
CREATE INDEX ON mounts (volume_id);
CREATE UNIQUE INDEX ON mounts (volume_id) WHERE NOT read_only;

-- A machine's own copy-on-write disk of a volume's contents. It goes with its machine.
CREATE TABLE drives (
    id          text PRIMARY KEY,
    machine_id  text NOT NULL REFERENCES machines ON DELETE CASCADE,
    volume_id   text NOT NULL,
    read_only   boolean NOT NULL,          -- what it holds never becomes the volume's
    contents_id text REFERENCES snapshots  -- its last snapshot, or else its source; NULL if blank
);
CREATE INDEX ON drives (machine_id);
CREATE INDEX ON drives (contents_id);

-- What each drive held when a guest's memory was captured. That memory caches the drive's file
-- system, so it is never restored over anything else.
CREATE TABLE captured_drives (
    snapshot_id text NOT NULL REFERENCES snapshots ON DELETE CASCADE,
    volume_id   text NOT NULL,
    contents_id text NOT NULL REFERENCES snapshots,
    PRIMARY KEY (snapshot_id, volume_id)
);
CREATE INDEX ON captured_drives (contents_id);

CREATE VIEW used_contents AS
    SELECT contents_id FROM volumes UNION ALL SELECT contents_id FROM volume_snapshots
    UNION ALL SELECT contents_id FROM drives UNION ALL SELECT contents_id FROM captured_drives;

CREATE TRIGGER release AFTER DELETE OR UPDATE OF contents_id ON volumes
    FOR EACH ROW EXECUTE FUNCTION release_snapshots('contents_id');
CREATE TRIGGER release AFTER DELETE ON volume_snapshots
    FOR EACH ROW EXECUTE FUNCTION release_snapshots('contents_id');
CREATE TRIGGER release AFTER DELETE OR UPDATE OF contents_id ON drives
    FOR EACH ROW EXECUTE FUNCTION release_snapshots('contents_id');
CREATE TRIGGER release AFTER DELETE ON captured_drives
    FOR EACH ROW EXECUTE FUNCTION release_snapshots('contents_id');

-- However a sandbox ends, even by a create that is undone, its volumes are free.
CREATE FUNCTION release_mounts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM mounts WHERE sandbox_id = NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER unmount AFTER UPDATE OF state ON sandboxes
    FOR EACH ROW WHEN (NEW.state = 'deleted') EXECUTE FUNCTION release_mounts();

-- A helper's operation has no sandbox, so those that wait for their turn do so under the empty id.
CREATE FUNCTION announce_helper() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('berth_sandboxes', '');
    RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER UPDATE OF state ON operations
    FOR EACH ROW WHEN (NEW.kind = 'helper') EXECUTE FUNCTION announce_helper();
