CREATE TABLE orgs (
    id         text PRIMARY KEY,
    name       text COLLATE "C" NOT NULL UNIQUE,
    ceiling    bytea, -- berth.v1.Policy
    created_at timestamptz NOT NULL DEFAULT now(),
    quota      jsonb  -- berth.v1.Quota, with each rate again as KIND_count and KIND_period_ms
);

CREATE TABLE projects (
    id         text PRIMARY KEY,
    org_id     text NOT NULL REFERENCES orgs,
    name       text COLLATE "C" NOT NULL,
    ceiling    bytea, -- berth.v1.Policy
    created_at timestamptz NOT NULL DEFAULT now(),
    quota      jsonb, -- as in orgs
    UNIQUE (org_id, name)
);

CREATE TABLE api_keys (
    id         text PRIMARY KEY,
    seq        bigserial,
    hash       bytea NOT NULL UNIQUE, -- SHA-256 of the key, which is random
    name       text NOT NULL,
    role       integer NOT NULL CHECK (role BETWEEN 1 AND 3), -- berth.v1.Key.Role
    org_id     text NOT NULL REFERENCES orgs ON DELETE CASCADE,
    -- An administrator's key outlives the project that it acts in by default.
    project_id text REFERENCES projects ON DELETE SET NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    CHECK (role > 1 OR project_id IS NOT NULL)
);
CREATE INDEX ON api_keys (org_id, seq);
CREATE INDEX ON api_keys (project_id);
