CREATE SEQUENCE node_epochs;

-- "local" is the node that the api reaches by its own sockets. It sends no heartbeat, holds no
-- lease, and is never dead. Every other registers itself.
CREATE TABLE nodes (
    id             text COLLATE "C" PRIMARY KEY,
    instance       text NOT NULL DEFAULT '', -- tells two machines with one id apart
    vm_target      text NOT NULL DEFAULT '',
    network_target text NOT NULL DEFAULT '',
    volume_target  text NOT NULL DEFAULT '',
    host           bytea NOT NULL DEFAULT '', -- berth.v1.Host
    fingerprint    text NOT NULL DEFAULT '',
    cpus           integer NOT NULL DEFAULT 0,
    memory_bytes   bigint NOT NULL DEFAULT 0,
    capacity_bytes bigint NOT NULL DEFAULT 0,
    booked_bytes   bigint NOT NULL DEFAULT 0, -- the sum of its machines'
    -- Changes when it is declared dead. It gets no lease until it has ended the VMs of the old one.
    epoch          bigint NOT NULL DEFAULT nextval('node_epochs'),
    dead           boolean NOT NULL DEFAULT false,
    drain          text CHECK (drain IN ('until restart', 'until undone')),
    silent_at      timestamptz NOT NULL DEFAULT 'infinity', -- from then on it is asked nothing
    fail_at        timestamptz NOT NULL DEFAULT 'infinity', -- by then its lease has surely ended
    inspect_at     timestamptz NOT NULL DEFAULT now(),
    trouble        text NOT NULL DEFAULT '' -- why its last inspection failed
) WITH (fillfactor = 30);

CREATE VIEW open_nodes AS
    SELECT * FROM nodes WHERE NOT dead AND drain IS NULL AND silent_at > now();

INSERT INTO nodes (id) SELECT 'local' WHERE EXISTS (SELECT FROM machines);

ALTER TABLE machines
    ADD node_id text COLLATE "C" NOT NULL DEFAULT 'local' REFERENCES nodes,
    -- What it takes of its node's capacity. Pooled machines give way, so they take none.
    ADD booked_bytes bigint NOT NULL DEFAULT 0,
    -- Set while the credential service may have the sandbox down as being on this machine's node.
    ADD voucher bigint;
ALTER TABLE machines ALTER node_id DROP DEFAULT;
UPDATE machines SET booked_bytes = memory_bytes WHERE sandbox_id IS NOT NULL AND state <> 'stopped';
UPDATE nodes SET booked_bytes = (SELECT sum(booked_bytes) FROM machines);
CREATE INDEX ON machines (state, operation_id) WHERE state <> 'placed';
CREATE INDEX ON machines (node_id);
CREATE INDEX ON machines (sandbox_id);
CREATE INDEX ON machines (source_id);
CREATE INDEX ON machines (latest_id);
CREATE SEQUENCE vouchers;
DROP FUNCTION has_room;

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

ALTER TABLE sandboxes ADD node_id text COLLATE "C"; -- its machine's
UPDATE sandboxes SET node_id = 'local' WHERE machine_id IS NOT NULL;

-- That of the node where its memory was captured. A base's name is "base VERSION FINGERPRINT ...".
ALTER TABLE snapshots ADD fingerprint text;
UPDATE snapshots SET fingerprint = split_part(shared_name, ' ', 3) WHERE shared_name LIKE 'base %';

-- Where snapshots probably are. It only guides placement and eviction.
CREATE TABLE cached_snapshots (
    snapshot_id text NOT NULL,
    node_id     text COLLATE "C" NOT NULL REFERENCES nodes ON DELETE CASCADE,
    PRIMARY KEY (snapshot_id, node_id)
);
CREATE INDEX ON cached_snapshots (node_id);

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

-- Fails the sandboxes of dead nodes. One that an operation holds is left for the next call. Their
-- machines' rows stay, as the disks do, in case the node comes back.
CREATE FUNCTION fail_over() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    node text;
BEGIN
    FOR node IN SELECT id FROM nodes WHERE dead LOOP
        UPDATE machines SET state = 'doomed' WHERE node_id = node AND state = 'pooled';
        WITH failed AS (
            UPDATE sandboxes SET state = 'failed', reason = 'its node "' || node || '" was lost'
            WHERE machine_id = ANY (ARRAY(
                    SELECT id FROM machines WHERE node_id = node AND state = 'placed'))
              AND state IN ('running', 'paused') AND operation_id IS NULL
            RETURNING machine_id)
        UPDATE machines SET state = 'stopped' WHERE id = ANY (ARRAY(SELECT machine_id FROM failed));
    END LOOP;
END $$;
