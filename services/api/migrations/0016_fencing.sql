-- Returns the operation's id, and keeps any other replica from taking it over until the transaction
-- ends. What a replica prepared for an operation that it had lost, nobody would sweep. BE014 is
-- ERROR_UNAVAILABLE.
CREATE FUNCTION own_operation(operation text, api bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM operations WHERE id = operation AND owner = api AND state = 'running' FOR SHARE;
    IF NOT FOUND THEN
        RAISE SQLSTATE 'BE014' USING MESSAGE = 'another replica took over operation ' || operation;
    END IF;
    RETURN operation;
END $$;

-- One that is being created or woken may have read the old ceiling already.
CREATE OR REPLACE FUNCTION outdate_sandboxes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sandboxes SET stale = true
    WHERE (state IN ('running', 'paused') OR operation_id IS NOT NULL) AND project_id IN (
        SELECT id FROM projects WHERE NEW.id IN (id, org_id));
    RETURN NULL;
END $$;

-- Machines that an earlier release prepared for an operation that had ended.
UPDATE machines SET state = 'doomed' WHERE state = 'preparing' AND NOT EXISTS (
    SELECT FROM operations o WHERE o.id = operation_id AND o.state = 'running');
