-- The master keys that are in use, by fingerprint. The keys themselves are in a file.
CREATE TABLE master_keys (
    id text PRIMARY KEY,
    generation integer NOT NULL UNIQUE -- the highest wraps new data keys
);

-- Whatever is sealed or signed has a data key of its own, and goes when that key does.
CREATE TABLE data_keys (
    id text PRIMARY KEY,
    owner_id text NOT NULL, -- an organisation, project or sandbox; empty for a key that stays
    master_id text NOT NULL REFERENCES master_keys,
    wrapped bytea NOT NULL
);
CREATE INDEX ON data_keys (owner_id);
CREATE INDEX ON data_keys (master_id);

CREATE TABLE authorities (
    project_id text NOT NULL,
    number integer NOT NULL,
    data_key_id text NOT NULL UNIQUE REFERENCES data_keys ON DELETE CASCADE,
    certificate text NOT NULL, -- PEM
    sealed_key bytea NOT NULL,
    signs_from timestamptz NOT NULL,
    PRIMARY KEY (project_id, number)
);

CREATE TABLE secrets (
    org_id text NOT NULL,
    project_id text NOT NULL, -- empty for an organisation's
    sandbox_id text NOT NULL, -- empty but for a sandbox's
    name text COLLATE "C" NOT NULL,
    data_key_id text NOT NULL UNIQUE REFERENCES data_keys ON DELETE CASCADE,
    description bytea NOT NULL, -- a berth.v1.Secret
    sealed_value bytea NOT NULL,
    bucket_id text NOT NULL,
    PRIMARY KEY (org_id, project_id, sandbox_id, name)
);

-- One row, which counts the changes to all secrets. The statement that records a use reads it, to
-- learn whether secrets that were opened a moment ago still stand.
CREATE TABLE secret_changes (count bigint NOT NULL);
INSERT INTO secret_changes VALUES (0);

CREATE FUNCTION count_secret_change() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE secret_changes SET count = count + 1;
    RETURN NULL;
END $$;

-- Deferred, so that this is a transaction's last lock, and cannot be part of a deadlock.
CREATE CONSTRAINT TRIGGER counted AFTER INSERT OR UPDATE OR DELETE ON secrets
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION count_secret_change();

CREATE TABLE rate_buckets (
    id text PRIMARY KEY,
    tokens double precision NOT NULL,
    refused bigint NOT NULL DEFAULT 0, -- since the last take that got a token
    updated_at timestamptz NOT NULL
);

-- Takes up to `wanted` tokens from a bucket that gains `capacity` of them in each period.
CREATE FUNCTION take_tokens(
    bucket_id text, capacity bigint, period_ms bigint, wanted bigint,
    OUT granted bigint, OUT wait_ms bigint, OUT refused_before bigint
) LANGUAGE plpgsql AS $$
DECLARE
    per_ms CONSTANT double precision := capacity::double precision / period_ms;
    moment timestamptz;
    held double precision;
    counted_at timestamptz;
BEGIN
    -- The audit record that follows flushes this change too.
    SET LOCAL synchronous_commit = off;
    INSERT INTO rate_buckets AS b (id, tokens, updated_at)
        VALUES (bucket_id, capacity, clock_timestamp())
        ON CONFLICT (id) DO UPDATE SET tokens = b.tokens
        RETURNING b.tokens, b.refused, b.updated_at INTO held, refused_before, counted_at;

    moment := greatest(clock_timestamp(), counted_at);
    held := least(capacity, held + extract(epoch FROM moment - counted_at) * 1000 * per_ms);
    granted := least(wanted, floor(held));
    held := held - granted;
    wait_ms := ceil(greatest(0, 1 - held) / per_ms);
    UPDATE rate_buckets
        SET tokens = held, updated_at = moment,
            refused = wanted - granted + CASE WHEN granted = 0 THEN refused ELSE 0 END
        WHERE id = bucket_id;
END $$;
