-- The end of each log's chain.
CREATE TABLE audit_logs (
    id text PRIMARY KEY,
    sequence bigint NOT NULL,
    link bytea NOT NULL
);

-- After log_id, the fields of a berth.v1.AuditRecord.
CREATE TABLE audit_records (
    log_id text NOT NULL,
    sequence bigint NOT NULL CHECK (sequence > 0),
    time timestamptz(3) NOT NULL,
    kind text NOT NULL,
    sandbox_id text NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    secret text NOT NULL,
    secret_version bigint NOT NULL,
    host text NOT NULL,
    port integer NOT NULL,
    method text NOT NULL,
    path text NOT NULL,
    detail text NOT NULL,
    rule text NOT NULL,
    omitted bigint NOT NULL,
    hash text NOT NULL,
    earlier bytea NOT NULL DEFAULT '', -- a berth.v1.EarlierRecords
    PRIMARY KEY (log_id, sequence)
);
CREATE INDEX ON audit_records (sandbox_id, sequence);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the audit log is append-only';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_records
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
