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

-- Places a pooled machine for a sandbox that is being added, and returns its node. Gives NULL if it
-- is not pooled, or its node has no room.
CREATE FUNCTION hand_out_machine(machine text, base text, operation text, sandbox text,
                                 wanted bigint) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
    node text;
BEGIN
    SELECT node_id INTO node FROM machines
    WHERE id = machine AND source_id = base AND state = 'pooled' FOR NO KEY UPDATE;
    IF NOT FOUND OR NOT book_node(node, sandbox, wanted) THEN
        RETURN NULL;
    END IF;
    UPDATE machines
    SET state = 'placed', operation_id = operation, sandbox_id = sandbox, booked_bytes = wanted
    WHERE id = machine;
    RETURN node;
END $$;

-- Nobody can be waiting for a sandbox that is only now added. One that is handed a pooled machine
-- runs from the start, and has the events of any other.
CREATE FUNCTION record_first_events() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state = 'creating' THEN
        INSERT INTO events (sandbox_id, state, reason) VALUES (NEW.id, NEW.state, NEW.reason);
    ELSE
        INSERT INTO events (sandbox_id, state, reason)
        VALUES (NEW.id, 'creating', 'on request'), (NEW.id, NEW.state, NEW.reason);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER introduce AFTER INSERT ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION record_first_events();
