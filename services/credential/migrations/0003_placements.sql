-- Which node may ask for a sandbox's secrets.
CREATE TABLE placements (
    sandbox_id text PRIMARY KEY,
    org_id text NOT NULL,
    project_id text NOT NULL,
    node_id text, -- NULL while it is nowhere
    epoch bigint NOT NULL
);
CREATE INDEX ON placements (node_id, project_id) WHERE node_id IS NOT NULL;
