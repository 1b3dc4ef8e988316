-- An image, a base or a sandbox's state. It exists once `digest` is set.
CREATE TABLE snapshots (
    id            text PRIMARY KEY,
    project_id    text NOT NULL,  -- whose data key seals it; 'system' for images and bases
    shared_name   text,           -- "image VERSION", or "base VERSION FINGERPRINT SIZE..."
    foundation_id text REFERENCES snapshots,
    family_id     text NOT NULL,  -- snapshots of one family may share objects
    prefix        text NOT NULL,
    digest        text,
    operation_id  text NOT NULL,
    has_memory    boolean NOT NULL,
    cpus          integer NOT NULL,
    memory_bytes  bigint NOT NULL,
    disk_bytes    bigint NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now(),
    version_id    text GENERATED ALWAYS AS (split_part(shared_name, ' ', 2)) STORED,
    fingerprint   text            -- that of the node where its memory was captured
);
CREATE UNIQUE INDEX ON snapshots (shared_name) WHERE digest IS NOT NULL;
CREATE INDEX ON snapshots (operation_id) WHERE digest IS NULL;
CREATE INDEX ON snapshots (family_id);
CREATE INDEX ON snapshots (foundation_id);
CREATE INDEX ON snapshots (version_id) WHERE version_id IS NOT NULL;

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

-- Its arguments name the columns that refer to snapshots.
CREATE FUNCTION release_snapshots() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO released_snapshots (id)
    SELECT to_jsonb(OLD) ->> name FROM unnest(TG_ARGV) AS name
    WHERE to_jsonb(OLD) ->> name IS NOT NULL
      AND to_jsonb(OLD) ->> name IS DISTINCT FROM to_jsonb(NEW) ->> name;
    RETURN NULL;
END $$;
