-- A disk, a network and a VM on the node, all under this one id.
CREATE TABLE machines (
    id           text PRIMARY KEY,
    state        text NOT NULL DEFAULT 'preparing' CHECK (state IN (
                     'preparing', -- its operation's, and doomed if that ends without placing it
                     'pooled',
                     'placed',
                     'stopped',   -- its VM died; the disk is kept
                     'doomed')),
    operation_id text NOT NULL,
    sandbox_id   text,
    source_id    text NOT NULL REFERENCES snapshots,
    latest_id    text NOT NULL REFERENCES snapshots, -- its last snapshot, or else its source
    latest_has_its_memory boolean NOT NULL,          -- false from a boot until the first capture
    memory_bytes bigint NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now(),
    node_id      text COLLATE "C" NOT NULL REFERENCES nodes,
    -- What it takes of its node's capacity. Pooled machines give way, so they take none.
    booked_bytes bigint NOT NULL DEFAULT 0,
    -- Set while the credential service may have the sandbox down as being on this machine's node.
    voucher      bigint
);
CREATE INDEX ON machines (state, operation_id) WHERE state <> 'placed';
CREATE INDEX ON machines (node_id);
CREATE INDEX ON machines (sandbox_id);
CREATE INDEX ON machines (source_id);
CREATE INDEX ON machines (latest_id);
CREATE SEQUENCE vouchers;

CREATE TABLE pools (
    base_id    text PRIMARY KEY REFERENCES snapshots,
    is_default boolean NOT NULL DEFAULT false,
    used_at    timestamptz NOT NULL DEFAULT now(),
    size       integer -- a template's own. Such a pool is kept even while it is not used
);

CREATE TRIGGER release AFTER DELETE OR UPDATE OF latest_id ON machines
    FOR EACH ROW EXECUTE FUNCTION release_snapshots('source_id', 'latest_id');

CREATE FUNCTION unbook_machine() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE nodes SET booked_bytes = booked_bytes - OLD.booked_bytes WHERE id = OLD.node_id;
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    NEW.booked_bytes := 0;
    RETURN NEW;
END $$;
CREATE TRIGGER unbook_removed BEFORE DELETE ON machines
    FOR EACH ROW WHEN (OLD.booked_bytes > 0) EXECUTE FUNCTION unbook_machine();
CREATE TRIGGER unbook_stopped BEFORE UPDATE OF state ON machines FOR EACH ROW
    WHEN (OLD.booked_bytes > 0 AND NEW.state = 'stopped') EXECUTE FUNCTION unbook_machine();

-- Books memory, if it fits. A sandbox's other machine there is about to go, so it does not count.
-- The row's lock is what keeps replicas from overbooking.
CREATE FUNCTION book_node(node text, sandbox text, wanted bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE open_nodes SET booked_bytes = booked_bytes + wanted
    WHERE id = node AND (booked_bytes + wanted <= capacity_bytes
        OR booked_bytes + wanted <= capacity_bytes + (
            SELECT sum(booked_bytes) FROM machines WHERE sandbox_id = sandbox AND node_id = node));
    RETURN FOUND;
END $$;

-- Chooses a node for a new machine, and adds the machine's row. Gives NULL if none has room.
CREATE FUNCTION place_machine(
    machine text, operation text, sandbox text, source text, boots boolean, vouches boolean,
    vcpus integer, wanted bigint, only_node text, only_fingerprint text, avoided text[],
    OUT node text, OUT number bigint)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    foundation text;
    liked_fingerprint text;
    is_shared boolean;
    own text[] := ARRAY(SELECT node_id FROM machines WHERE sandbox_id = sandbox);
BEGIN
    SELECT foundation_id, fingerprint, shared_name IS NOT NULL
    INTO foundation, liked_fingerprint, is_shared FROM snapshots WHERE id = source;
    IF boots THEN
        liked_fingerprint := NULL;
    END IF;
    IF is_shared THEN
        foundation := NULL;
        only_fingerprint := coalesce(only_fingerprint, liked_fingerprint);
    END IF;

    FOR node IN
        SELECT id FROM open_nodes
        WHERE (booked_bytes + wanted <= capacity_bytes OR id = ANY (own))
          AND wanted <= memory_bytes AND vcpus <= 2 * cpus AND id <> ALL (avoided)
          AND (only_node IS NULL OR id = only_node)
          AND (only_fingerprint IS NULL OR fingerprint = only_fingerprint)
        -- The random part keeps creates that come together from queueing on one node's row.
        ORDER BY booked_bytes::float8 / (capacity_bytes + 1) + random() * 0.02
          + 8 * (trouble <> '')::integer
          - 4 * coalesce(fingerprint = liked_fingerprint, false)::integer
          - 0.25::float8 * (
              (id IN (SELECT node_id FROM cached_snapshots WHERE snapshot_id = source))::integer
            + (id IN (SELECT node_id FROM cached_snapshots WHERE snapshot_id = foundation))::integer)
    LOOP
        CONTINUE WHEN sandbox IS NOT NULL AND NOT book_node(node, sandbox, wanted);
        IF vouches AND node <> 'local' THEN
            number := nextval('vouchers');
        END IF;
        INSERT INTO machines (id, node_id, operation_id, sandbox_id, source_id, latest_id,
                              latest_has_its_memory, memory_bytes, booked_bytes, voucher)
        VALUES (machine, node, operation, sandbox, source, source, NOT boots, wanted,
                CASE WHEN sandbox IS NULL THEN 0 ELSE wanted END, number);
        INSERT INTO cached_snapshots SELECT id, node FROM (VALUES (source), (foundation)) AS s (id)
        WHERE id IS NOT NULL ON CONFLICT DO NOTHING;
        RETURN;
    END LOOP;
    node := NULL;
END $$;

-- Makes a pooled machine a sandbox's. Gives NULL if it is not pooled, or its node has no room.
CREATE FUNCTION claim_machine(machine text, base text, operation text, sandbox text, wanted bigint,
                              OUT node text, OUT number bigint)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT node_id INTO node FROM machines
    WHERE id = machine AND source_id = base AND state = 'pooled' FOR NO KEY UPDATE;
    IF NOT FOUND OR NOT book_node(node, sandbox, wanted) THEN
        node := NULL;
        RETURN;
    END IF;
    UPDATE machines
    SET state = 'preparing', operation_id = operation, sandbox_id = sandbox, booked_bytes = wanted,
        voucher = CASE WHEN node <> 'local' THEN nextval('vouchers') END
    WHERE id = machine RETURNING voucher INTO number;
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
