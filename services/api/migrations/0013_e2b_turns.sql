-- Who is changing a sandbox's network through E2B's API, which takes several native calls.
CREATE TABLE e2b_turns (
    sandbox_id text PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,
    ticket     text NOT NULL,
    owner      bigint NOT NULL, -- as in operations
    taken_at   timestamptz NOT NULL DEFAULT now()
);
