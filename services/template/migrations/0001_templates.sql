-- A version is a root disk, with how to run it. It never changes.
CREATE TABLE versions (
    id          text PRIMARY KEY,
    project_id  text NOT NULL,  -- empty for those of "base", which every project has
    name        text NOT NULL,
    description bytea NOT NULL, -- berth.v1.Template
    -- Its default shape again, to find the base of that size.
    cpus         integer NOT NULL,
    memory_bytes bigint NOT NULL,
    disk_bytes   bigint NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now()
);

-- A row called "NAME:TAG" is a tag, so a version may have several.
CREATE TABLE templates (
    project_id text NOT NULL,
    name       text NOT NULL,
    version    text NOT NULL REFERENCES versions,
    pool_size  integer,
    PRIMARY KEY (project_id, name)
);
CREATE INDEX ON templates (version);

CREATE TABLE bases (
    version          text NOT NULL REFERENCES versions ON DELETE CASCADE,
    host_fingerprint text NOT NULL,
    cpus             integer NOT NULL,
    memory_bytes     bigint NOT NULL,
    disk_bytes       bigint NOT NULL,
    snapshot_id      text NOT NULL,
    created_at       timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (version, host_fingerprint, cpus, memory_bytes, disk_bytes)
);
