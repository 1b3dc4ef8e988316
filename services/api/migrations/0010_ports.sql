-- The ports that may be reached by their URL without an API key.
CREATE TABLE ports (
    sandbox_id text NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    port       integer NOT NULL CHECK (port BETWEEN 1 AND 65535),
    is_public  boolean NOT NULL,
    grant_id   text NOT NULL, -- what its token is made from, so that a new row has a new token
    PRIMARY KEY (sandbox_id, port)
);
