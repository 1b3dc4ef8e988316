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

-- Where snapshots probably are. It only guides placement and eviction.
CREATE TABLE cached_snapshots (
    snapshot_id text NOT NULL,
    node_id     text COLLATE "C" NOT NULL REFERENCES nodes ON DELETE CASCADE,
    PRIMARY KEY (snapshot_id, node_id)
);
CREATE INDEX ON cached_snapshots (node_id);

-- Takes a heartbeat, and returns the node's epoch. The node has a lease only if that is the one
-- that it sent. Returns NULL while another machine may hold a lease under this id.
CREATE FUNCTION hear_node(
    node text, its_instance text, its_epoch bigint, restarted boolean, wants_inspection boolean,
    vm text, network text, volume text, its_host bytea, its_fingerprint text, its_cpus integer,
    memory bigint, capacity bigint, silent_ms bigint, fail_ms bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    known nodes;
BEGIN
    SELECT * INTO known FROM nodes WHERE id = node FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        INSERT INTO nodes (id, instance, dead, vm_target, network_target, volume_target)
        VALUES (node, its_instance, true, vm, network, volume)
        ON CONFLICT DO NOTHING RETURNING * INTO known;
        RETURN known.epoch;
    END IF;
    IF known.instance <> its_instance THEN
        IF NOT known.dead AND known.fail_at > now()
           AND (known.drain IS NULL OR EXISTS (SELECT FROM machines WHERE node_id = node)) THEN
            RETURN NULL;
        END IF;
        UPDATE nodes SET instance = its_instance, dead = true, epoch = nextval('node_epochs')
        WHERE id = node RETURNING * INTO known;
    END IF;
    IF known.epoch <> its_epoch THEN
        RETURN known.epoch;
    END IF;

    -- A crash may lose this, but after a crash no node is judged for a whole `fail_ms`.
    IF NOT restarted AND NOT known.dead THEN
        PERFORM set_config('synchronous_commit', 'off', true);
    END IF;
    UPDATE nodes
    SET dead = false, vm_target = vm, network_target = network, volume_target = volume,
        host = its_host, fingerprint = its_fingerprint, cpus = its_cpus, memory_bytes = memory,
        capacity_bytes = capacity,
        drain = CASE WHEN restarted THEN nullif(drain, 'until restart') ELSE drain END,
        silent_at = now() + silent_ms * interval '1 ms',
        fail_at = now() + fail_ms * interval '1 ms',
        inspect_at = CASE WHEN restarted OR wants_inspection OR dead THEN now() ELSE inspect_at END
    WHERE id = node;
    RETURN known.epoch;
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
