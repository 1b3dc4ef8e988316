-- What E2B's surface has and the native API has no use for.

-- A checkpoint's name. One that was given none is called by its id.
CREATE TABLE e2b_snapshots (
    checkpoint_id text PRIMARY KEY REFERENCES checkpoints ON DELETE CASCADE,
    project_id    text NOT NULL,
    name          text NOT NULL,
    tag           text NOT NULL,
    boot          boolean NOT NULL, -- it stands for the disk alone
    UNIQUE (project_id, name, tag)
);

-- The SDK gets a build's id before it says what to build.
CREATE TABLE e2b_builds (
    id           text PRIMARY KEY DEFAULT gen_random_uuid(),
    seq          bigserial,
    project_id   text NOT NULL REFERENCES projects ON DELETE CASCADE,
    template     text NOT NULL,
    tags         text NOT NULL, -- a JSON list
    cpus         integer NOT NULL,
    memory_bytes bigint NOT NULL,
    disk_bytes   bigint NOT NULL,
    status       text NOT NULL DEFAULT 'waiting' -- as it was last seen
                 CHECK (status IN ('waiting', 'building', 'ready', 'error')),
    native_id    text,
    version      text,
    lines        text, -- a JSON list: the step behind each line of its Dockerfile
    created_at   timestamptz NOT NULL DEFAULT now(),
    updated_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON e2b_builds (project_id, template, seq);

-- The archive of a COPY step. It arrives before its build begins, perhaps at another replica.
CREATE TABLE e2b_archives (
    id         text PRIMARY KEY, -- random, and the right to upload it
    project_id text NOT NULL REFERENCES projects ON DELETE CASCADE,
    hash       text NOT NULL,    -- the SDK's, of the files in it
    state      text NOT NULL DEFAULT 'awaited' CHECK (state IN ('awaited', 'arriving', 'whole')),
    size       bigint NOT NULL DEFAULT 0,
    used_at    timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON e2b_archives (project_id, hash);

CREATE TABLE e2b_archive_pieces (
    archive_id text NOT NULL REFERENCES e2b_archives ON DELETE CASCADE,
    position   bigint NOT NULL,
    sealed     bytea NOT NULL, -- under a key that derives from the project's
    PRIMARY KEY (archive_id, position)
);

-- Who is changing a sandbox's network through E2B's API, which takes several native calls.
CREATE TABLE e2b_turns (
    sandbox_id text PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,
    ticket     text NOT NULL,
    owner      bigint NOT NULL, -- as in operations
    taken_at   timestamptz NOT NULL DEFAULT now()
);
