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

-- A page of a project's sandboxes in one state, or with one label, costs the same however many
-- others there are.
CREATE INDEX ON sandboxes (live_project_id, state, seq) WHERE live_project_id IS NOT NULL;

CREATE TABLE labels (
    project_id text NOT NULL,
    digest     bigint NOT NULL, -- of 'key=value', which may be too long for an index
    seq        bigint NOT NULL, -- the sandbox's
    PRIMARY KEY (project_id, digest, seq)
);
INSERT INTO labels SELECT DISTINCT project_id, hashtextextended(unnest(labels), 0), seq
FROM sandboxes WHERE state <> 'deleted';

CREATE FUNCTION index_labels() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        DELETE FROM labels WHERE project_id = OLD.project_id AND seq = OLD.seq
            AND digest = ANY (ARRAY(SELECT hashtextextended(unnest(OLD.labels), 0)));
    END IF;
    INSERT INTO labels SELECT DISTINCT NEW.project_id, hashtextextended(label, 0), NEW.seq
    FROM unnest(NEW.labels) AS label WHERE NEW.state <> 'deleted';
    RETURN NULL;
END $$;
CREATE TRIGGER label AFTER INSERT ON sandboxes
    FOR EACH ROW WHEN (NEW.labels <> '{}') EXECUTE FUNCTION index_labels();
CREATE TRIGGER relabel AFTER UPDATE OF state, labels ON sandboxes FOR EACH ROW
    WHEN (NEW.labels <> OLD.labels OR NEW.state = 'deleted' AND NEW.labels <> '{}')
    EXECUTE FUNCTION index_labels();
