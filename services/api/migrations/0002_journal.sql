-- The journal. A row is written before its work starts, and whatever the work makes names it.
CREATE TABLE operations (
    id            text PRIMARY KEY,
    kind          text NOT NULL,
    project_id    text,          -- NULL for Berth's own work, which no key can see
    sandbox_id    text,
    request       bytea NOT NULL,
    cause         text NOT NULL,
    owner         bigint NOT NULL, -- the advisory lock that its api holds while it lives
    attempts_left integer NOT NULL, -- how often to run it again if that api dies
    state         text NOT NULL DEFAULT 'running'
                  CHECK (state IN ('running', 'succeeded', 'failed')),
    progress      text NOT NULL DEFAULT '',
    error_code    integer NOT NULL DEFAULT 0,
    error_message text NOT NULL DEFAULT '',
    result        bytea,
    audited       boolean NOT NULL DEFAULT false, -- kept only for a call that can be repeated
    created_at    timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON operations (id) WHERE state = 'running';
CREATE INDEX ON operations (created_at);

CREATE TABLE idempotency_keys (
    token        text PRIMARY KEY, -- a digest of the API key's id, the project and the key
    request_hash bytea NOT NULL,
    owner        bigint,           -- as in operations, while the first call runs
    reply        bytea,            -- sealed under the caller's API key
    created_at   timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON idempotency_keys (created_at);

-- Adds an operation's row. A failed operation's id is free again, so that its Idempotency-Key can
-- be tried again. BE006 is ERROR_EXISTS.
CREATE FUNCTION journal_operation(operation text, its_kind text, project text, sandbox text,
                                  asked bytea, its_cause text, api bigint, attempts integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO operations (id, kind, project_id, sandbox_id, request, cause, owner, attempts_left)
    VALUES (operation, its_kind, project, sandbox, asked, its_cause, api, attempts)
    ON CONFLICT (id) DO UPDATE SET state = 'running', sandbox_id = sandbox, request = asked,
        owner = api, attempts_left = attempts, error_code = 0, error_message = ''
    WHERE operations.state = 'failed';
    IF NOT FOUND THEN
        RAISE SQLSTATE 'BE006' USING MESSAGE = 'operation ' || operation || ' was started earlier';
    END IF;
END $$;

-- Discards what an operation made and did not put to use. This is the whole of undoing one, but
-- for setting its VM running again.
CREATE FUNCTION sweep_operation(operation text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE machines SET state = 'doomed' WHERE operation_id = operation AND state = 'preparing';
    -- An upload that was cut off may still be writing, so its objects are left a moment.
    WITH unfinished AS (
        DELETE FROM snapshots WHERE operation_id = operation AND digest IS NULL RETURNING *)
    INSERT INTO dead_snapshots
    SELECT id, project_id, family_id, prefix, now() + interval '3 seconds' FROM unfinished;
END $$;

-- Ends an operation, whether it succeeded or failed, and lets go of its sandboxes.
CREATE FUNCTION finish_operation(operation text, api bigint, code integer, message text, reply bytea)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE operations
    SET state = CASE code WHEN 0 THEN 'succeeded' ELSE 'failed' END,
        progress = '', error_code = code, error_message = message, result = reply
    WHERE id = operation AND owner = api AND state = 'running';
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM sweep_operation(operation);
    IF code <> 0 THEN
        UPDATE sandboxes SET retry_at = now() + interval '3 seconds' WHERE operation_id = operation;
        UPDATE sandboxes
        SET state = 'deleted', reason = 'could not be created: ' || message, snapshot_id = NULL,
            expires_at = NULL, deleted_at = now()
        WHERE operation_id = operation AND state = 'creating';
        -- One that was handed a pooled machine is its caller's by now, and a wake starts it afresh.
        IF (SELECT kind FROM operations WHERE id = operation) = 'create' THEN
            UPDATE machines SET state = 'doomed' WHERE operation_id = operation AND state = 'placed';
            UPDATE sandboxes SET state = 'failed', reason = 'it could not be started: ' || message,
                machine_id = NULL, node_id = NULL
            WHERE operation_id = operation AND state = 'running';
        END IF;
    END IF;
    UPDATE sandboxes SET operation_id = NULL WHERE operation_id = operation;
END $$;
