-- Token buckets. A crash of PostgreSQL fills them, and in return no call waits for the disk.
CREATE UNLOGGED TABLE rate_buckets (
    tenant_id text NOT NULL,
    kind      text NOT NULL,
    full_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, kind)
);

-- The quotas over a project. The organisation's comes first, which is the order of their locks.
CREATE FUNCTION quotas_over(project text) RETURNS TABLE (tenant text, title text, quota jsonb)
LANGUAGE sql STABLE AS $$
    SELECT t.id, format('the %s "%s"', t.noun, t.name), t.quota
    FROM projects p JOIN orgs o ON o.id = p.org_id,
         LATERAL (VALUES (o.id, 'organisation', o.name, o.quota),
                         (p.id, 'project', p.name, p.quota)) t (id, noun, name, quota)
    WHERE p.id = project AND t.quota IS NOT NULL
$$;

-- Takes a token of the kind 'call' or 'create' from each bucket over the project, or from none.
-- Returns why it refuses, or '' if it does not, or NULL if there is no such rate.
CREATE FUNCTION take_rate(project text, wanted text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    bucket  record;
    tenants text[] := '{}';
    times   timestamptz[] := '{}';
    next_at timestamptz;
    wait    interval;
    longest interval := '0';
    refusal text := '';
BEGIN
    FOR bucket IN
        SELECT tenant, title, quota ->> (wanted || '_rate') AS rate,
               (quota ->> (wanted || '_count'))::bigint AS count,
               (quota ->> (wanted || '_period_ms'))::bigint * interval '1 ms' AS period
        FROM quotas_over(project) WHERE quota ? (wanted || '_count')
    LOOP
        INSERT INTO rate_buckets AS b VALUES (bucket.tenant, wanted, clock_timestamp())
        ON CONFLICT (tenant_id, kind) DO UPDATE SET full_at = greatest(b.full_at, clock_timestamp())
        RETURNING full_at + bucket.period / bucket.count INTO next_at;
        tenants := tenants || bucket.tenant;
        times := times || next_at;
        wait := next_at - bucket.period - clock_timestamp();
        IF wait > longest THEN
            longest := wait;
            refusal := format('%s is over its %s rate of %s; try again in %s s', bucket.title,
                              wanted, bucket.rate, ceil(extract(epoch FROM wait)));
        END IF;
    END LOOP;
    IF tenants = '{}' THEN
        RETURN NULL;
    END IF;
    UPDATE rate_buckets SET full_at = t.at FROM unnest(tenants, times) t (id, at)
    WHERE refusal = '' AND tenant_id = t.id AND kind = wanted;
    RETURN refusal;
END $$;

CREATE FUNCTION reset_rates() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM rate_buckets WHERE tenant_id = OLD.id
        AND OLD.quota -> (kind || '_rate') IS DISTINCT FROM NEW.quota -> (kind || '_rate');
    RETURN NULL;
END $$;
CREATE TRIGGER reset_rates AFTER DELETE OR UPDATE OF quota ON orgs
    FOR EACH ROW EXECUTE FUNCTION reset_rates();
CREATE TRIGGER reset_rates AFTER DELETE OR UPDATE OF quota ON projects
    FOR EACH ROW EXECUTE FUNCTION reset_rates();

-- How much an organisation or a project uses of one field of a berth.v1.Usage.
CREATE FUNCTION usage_of(tenant text, field text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    within text[] := ARRAY(SELECT id FROM projects WHERE id = tenant OR org_id = tenant);
BEGIN
    IF field = 'sandboxes' THEN
        RETURN (SELECT count(*) FROM sandboxes WHERE live_project_id = ANY (within));
    ELSIF field = 'storage_bytes' THEN
        RETURN (SELECT coalesce(sum(bytes), 0) FROM (
            SELECT quota_disk FROM sandboxes WHERE live_project_id = ANY (within) UNION ALL
            SELECT size_bytes FROM volumes WHERE project_id = ANY (within) UNION ALL
            SELECT stored_bytes FROM checkpoints WHERE project_id = ANY (within)) t (bytes));
    END IF;
    -- A sandbox takes its share from the moment that an operation sets out to start it.
    RETURN (SELECT coalesce(sum(CASE field WHEN 'cpus' THEN quota_cpus
                                           WHEN 'memory_bytes' THEN quota_memory ELSE 1 END), 0)
            FROM sandboxes s
            WHERE live_project_id = ANY (within)
              AND (state IN ('running', 'paused') OR operation_id IS NOT NULL AND (
                  state = 'creating' OR EXISTS (SELECT FROM operations o
                      WHERE o.id = s.operation_id AND o.kind IN ('wake', 'rollback')))));
END $$;

-- Refuses a change that leaves any of these fields over a quota. The lock lasts to the end of the
-- transaction, so two replicas cannot both take the last of something. BE008 is ERROR_EXHAUSTED.
CREATE FUNCTION check_quotas(project text, VARIADIC fields text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    bound record;
    used  bigint;
BEGIN
    FOR bound IN
        SELECT tenant, title, field, (quota ->> field)::bigint AS most
        FROM quotas_over(project), unnest(fields) field WHERE quota ? field
        ORDER BY tenant = project
    LOOP
        PERFORM pg_advisory_xact_lock(hashtext('quota'), hashtext(bound.tenant));
        used := usage_of(bound.tenant, bound.field);
        CONTINUE WHEN used <= bound.most;
        RAISE SQLSTATE 'BE008' USING MESSAGE = CASE WHEN bound.field LIKE '%bytes'
            THEN format('%s has a quota of %s MiB of %s, and this would make %s MiB', bound.title,
                        bound.most >> 20, split_part(bound.field, '_', 1), ceil(used / 2.0 ^ 20))
            ELSE format('%s has a quota of %s %s, and this would make %s', bound.title, bound.most,
                        CASE bound.field WHEN 'running' THEN 'running sandboxes'
                                         WHEN 'cpus' THEN 'vCPUs' ELSE bound.field END, used) END;
    END LOOP;
END $$;

-- As triggers, these hold for every way to make, start or grow a thing.
CREATE FUNCTION admit_sandbox() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    refusal text;
BEGIN
    IF NOT EXISTS (SELECT FROM quotas_over(NEW.project_id)) THEN
        RETURN NULL;
    END IF;
    IF TG_OP = 'INSERT' THEN
        PERFORM check_quotas(NEW.project_id,
                             'sandboxes', 'running', 'cpus', 'memory_bytes', 'storage_bytes');
        refusal := take_rate(NEW.project_id, 'create');
        IF refusal <> '' THEN
            RAISE SQLSTATE 'BE008' USING MESSAGE = refusal;
        END IF;
    ELSIF (SELECT kind IN ('wake', 'rollback') FROM operations WHERE id = NEW.operation_id) THEN
        PERFORM check_quotas(NEW.project_id, 'running', 'cpus', 'memory_bytes');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER quota AFTER INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION admit_sandbox();
CREATE TRIGGER quota_to_wake AFTER UPDATE OF operation_id ON sandboxes FOR EACH ROW
    WHEN (NEW.state IN ('suspended', 'failed') AND OLD.operation_id IS NULL
          AND NEW.operation_id IS NOT NULL)
    EXECUTE FUNCTION admit_sandbox();

CREATE FUNCTION admit_storage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM check_quotas(NEW.project_id, 'storage_bytes');
    RETURN NULL;
END $$;
CREATE TRIGGER quota AFTER INSERT ON volumes FOR EACH ROW EXECUTE FUNCTION admit_storage();
CREATE TRIGGER quota_to_grow AFTER UPDATE OF size_bytes ON volumes FOR EACH ROW
    WHEN (NEW.size_bytes > OLD.size_bytes) EXECUTE FUNCTION admit_storage();
CREATE TRIGGER quota AFTER INSERT ON checkpoints FOR EACH ROW
    WHEN (NOT NEW.rolling) EXECUTE FUNCTION admit_storage();
