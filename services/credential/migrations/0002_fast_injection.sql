-- A berth.v1.EarlierRecords.
ALTER TABLE audit_records ADD COLUMN earlier bytea NOT NULL DEFAULT '';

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
