#include "services/api/node/warm_pool.h"

#include <inttypes.h>

#include "lib/config/config.h"
#include "lib/db/db.h"
#include "lib/lease/lease.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/journal/presence.h"
#include "services/api/node/base.h"
#include "services/api/node/local.h"
#include "services/api/node/roster.h"
#include "services/api/parallel.h"
#include "services/api/worker.h"

#define DEFAULT_SIZE 2
#define SIZE_MAX_ALLOWED 256
#define OTHER_POOLS_MAX "4" /* beside the default's, the most recently used */
#define REFILL_WIDTH 16     /* nodes at once, with one new machine each */
/* A restore takes a whole core, and the first command of the sandbox just made goes before it. */
#define REFILL_PAUSE_MS 100
#define LEASE_NAME "pool"
#define LEASE_MS 10000

struct warm_pool {
    uint64_t size;

    pthread_mutex_t mutex;
    bool ready;
    struct error failure;
};

int warm_pool_new(struct warm_pool **out, struct error *err)
{
    AUTO(drop_memory) struct warm_pool *pool = calloc(1, sizeof(*pool));
    if (!pool)
        return error_no_memory(err);
    pthread_mutex_init(&pool->mutex, NULL);
    if (config_count("BERTH_WARM_POOL", DEFAULT_SIZE, 0, SIZE_MAX_ALLOWED, &pool->size, err) < 0)
        return -1;
    *out = TAKE(pool);
    return 0;
}

void warm_pool_free(struct warm_pool *pool)
{
    free(pool);
}

void warm_pool_refill_soon(const struct api *api)
{
    worker_nudge_in(api->workers[WORKER_POOL], REFILL_PAUSE_MS);
}

int warm_pool_note_use(struct db *db, const char *base_id, struct error *err)
{
    /* At most one write a minute, so that creates do not queue on this row. */
    return db_execute(db,
                      "WITH touched AS (UPDATE pools SET used_at = now()"
                      " WHERE base_id = $1 AND used_at < now() - interval '1 minute')"
                      " INSERT INTO pools (base_id) VALUES ($1) ON CONFLICT DO NOTHING",
                      DB_ARGS(DB_TEXT(base_id)), err);
}

static int run_warm(struct operation *operation, struct error *err)
{
    const Berth__V1__SnapshotRef *base = operation->request;
    struct db_rows rows;
    if (db_query(operation->api->db,
                 "SELECT cpus, memory_bytes, disk_bytes FROM snapshots WHERE id = $1",
                 DB_ARGS(DB_TEXT(base->snapshot_id)), &operation->arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "base %s is gone", base->snapshot_id);

    struct machine_plan plan = {.snapshot_id = base->snapshot_id,
                                .shape = BERTH__V1__SHAPE__INIT,
                                .node_id = operation->admission};
    plan.shape.cpus = (uint32_t)db_int(&rows, 0, 0);
    plan.shape.memory_bytes = (uint64_t)db_int(&rows, 0, 1);
    plan.shape.disk_bytes = (uint64_t)db_int(&rows, 0, 2);
    struct machine machine;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (machine_launch(operation, &plan, &machine, err) < 0 ||
        machine_tell(operation->api, "Exercise", &machine, err) < 0 ||
        operation_lock(operation, &transaction, err) < 0 ||
        db_execute(transaction, "UPDATE machines SET state = 'pooled' WHERE id = $1",
                   DB_ARGS(DB_TEXT(machine.id)), err) < 0)
        return -1;
    return operation_succeed(operation, &transaction, NULL, err);
}

const struct operation_kind warm_operation = {
    .name = "warm",
    .request_type = &berth__v1__snapshot_ref__descriptor,
    .run = run_warm,
};

/* Adds the id of the default base for one kind of host, after booting it if `may_boot`. */
static int find_default_base(struct api *api, char *fingerprint, bool may_boot,
                             struct buffer *base_ids, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__PlanBaseRequest request = BERTH__V1__PLAN_BASE_REQUEST__INIT;
    request.template_ = "base";
    request.host_fingerprint = fingerprint;
    Berth__V1__BasePlan *plan;
    const struct base_choice choice = {.template = request.template_, .fingerprint = fingerprint};
    if (base_plan(api, &choice, &arena, &plan, err) < 0)
        return -1;
    const struct journal_order build = {.kind = &base_operation, .request = &request.base};
    if (!*plan->source->snapshot_id && may_boot &&
        ((journal_run(api, &build, err) < 0 && err->kind != ERROR_EXISTS) ||
         base_plan(api, &choice, &arena, &plan, err) < 0))
        return -1;
    if (*plan->source->snapshot_id)
        buffer_printf(base_ids, "%s%s", base_ids->size ? " " : "", plan->source->snapshot_id);
    return 0;
}

/* Each kind of host has a default pool. A base that another replica is booting is left to it. */
static int keep_default_pools(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer base_ids = {0};
    struct db_rows kinds;
    if (db_query(api->db,
                 "SELECT fingerprint, bool_or(drain IS NULL AND silent_at > now())"
                 " FROM nodes WHERE NOT dead AND fingerprint <> '' GROUP BY fingerprint",
                 NULL, &arena, &kinds, err) < 0)
        return -1;
    buffer_append_text(&base_ids, "");
    int result = 0;
    for (int row = 0; row < kinds.count; row++) {
        if (find_default_base(api, db_text(&kinds, row, 0), db_bool(&kinds, row, 1), &base_ids,
                              err) < 0)
            result = -1;
    }
    if (buffer_check(&base_ids, err) < 0 ||
        db_execute(api->db,
                   "WITH replaced AS (DELETE FROM pools"
                   " WHERE $2 AND is_default AND base_id <> ALL (string_to_array($1, ' ')))"
                   " INSERT INTO pools (base_id, is_default)"
                   " SELECT id, true FROM unnest(string_to_array($1, ' ')) AS id"
                   " WHERE NOT EXISTS (SELECT FROM pools WHERE is_default AND base_id = id)"
                   " ON CONFLICT (base_id) DO UPDATE SET is_default = true",
                   DB_ARGS(DB_TEXT(base_ids.data), DB_BOOL(result == 0)), err) < 0)
        return -1;
    return result;
}

/* Dooms pooled machines beyond each pool's size, and those whose pool is gone or whose node is
 * being drained. A default pool's size is for each node, and any other's for all of them. Of the
 * rest, a node keeps what fits beside its sandboxes: first the default pool's, then those of pools
 * that were given a size. */
static int doom_surplus(struct api *api, struct error *err)
{
    int count = db_execute(
        api->db,
        "WITH pooled AS (SELECT m.id, node_id, m.memory_bytes, created_at, is_default, size,"
        " capacity_bytes - nodes.booked_bytes AS room,"
        " drain IS NULL AND base_id IS NOT NULL AND row_number() OVER (PARTITION BY source_id,"
        " CASE WHEN is_default THEN node_id END ORDER BY created_at) <= coalesce(size, $1) AS "
        "wanted"
        " FROM machines m JOIN nodes ON nodes.id = node_id LEFT JOIN pools ON base_id = source_id"
        " WHERE state = 'pooled'),"
        " judged AS (SELECT id, wanted AND sum(memory_bytes) OVER (PARTITION BY node_id, wanted"
        " ORDER BY is_default DESC, size IS NULL, created_at, id) <= room AS stays FROM pooled)"
        " UPDATE machines SET state = 'doomed'"
        " WHERE state = 'pooled' AND id IN (SELECT id FROM judged WHERE NOT stays)",
        DB_ARGS(DB_INT(api->pool->size)), err);
    if (count > 0)
        worker_nudge(api->workers[WORKER_REAPER]);
    return count < 0 ? -1 : 0;
}

static int trim(struct api *api, struct error *err)
{
    if (db_execute(api->db,
                   "DELETE FROM pools WHERE NOT is_default AND size IS NULL"
                   " AND (used_at < now() - interval '1 hour'"
                   " OR base_id NOT IN (SELECT base_id FROM pools WHERE NOT is_default"
                   " AND size IS NULL"
                   " ORDER BY used_at DESC LIMIT " OTHER_POOLS_MAX "))",
                   NULL, err) < 0)
        return -1;
    return doom_surplus(api, err);
}

/* Machines on the nodes with the most room come first. */
static int publish(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT base_id, string_agg(m.id, ' '"
                 " ORDER BY n.booked_bytes::float8 / (capacity_bytes + 1), m.created_at)"
                 " FROM pools LEFT JOIN (machines m JOIN open_nodes n ON n.id = node_id)"
                 " ON source_id = base_id AND state = 'pooled' GROUP BY base_id",
                 NULL, &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        if (roster_publish(api, db_text(&rows, row, 0), db_text(&rows, row, 1), err) < 0)
            return -1;
    }
    return 0;
}

struct shortfall {
    struct api *api;
    struct db_rows rows; /* a node, and a base */
    atomic_bool lessened;
};

static int add_machine(void *context, size_t index, struct error *err)
{
    struct shortfall *shortfall = context;
    Berth__V1__SnapshotRef base = BERTH__V1__SNAPSHOT_REF__INIT;
    base.snapshot_id = db_text(&shortfall->rows, (int)index, 1);
    const struct journal_order warm = {.kind = &warm_operation,
                                       .request = &base.base,
                                       .admission = db_text(&shortfall->rows, (int)index, 0)};
    if (journal_run(shortfall->api, &warm, err) < 0)
        return -1;
    shortfall->lessened = true;
    return 0;
}

/* Writes every pool to Redis, and on each node that has room adds a machine to the emptiest pool
 * that is short. Pooled machines take up room, but against the default pool only its own do, since
 * the others give way to it. So nothing is added that doom_surplus() would take. Returns 1 if it
 * added any, or 0. */
static int refill_once(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct shortfall shortfall = {.api = api};
    if (publish(api, err) < 0 ||
        db_query(api->db,
                 "WITH pooled AS (SELECT source_id, node_id, count(*) AS here,"
                 " sum(memory_bytes) AS bytes, bool_or(is_default) AS of_default"
                 " FROM machines LEFT JOIN pools ON base_id = source_id"
                 " WHERE state = 'pooled' GROUP BY 1, 2),"
                 " wanted AS (SELECT n.id, base_id, is_default, coalesce(here, 0) AS here,"
                 " coalesce(size, $1) - coalesce(CASE WHEN is_default THEN here ELSE"
                 " (SELECT sum(here) FROM pooled WHERE source_id = base_id) END, 0) AS missing,"
                 " row_number() OVER (PARTITION BY base_id"
                 " ORDER BY coalesce(here, 0), booked_bytes - capacity_bytes) AS rank"
                 " FROM pools JOIN snapshots base ON base.id = base_id"
                 " JOIN open_nodes n ON n.fingerprint = base.fingerprint"
                 " AND booked_bytes + base.memory_bytes + (SELECT coalesce(sum(bytes), 0)"
                 " FROM pooled WHERE node_id = n.id AND (of_default OR NOT is_default))"
                 " <= capacity_bytes"
                 " AND base.memory_bytes <= n.memory_bytes AND base.cpus <= 2 * n.cpus"
                 " AND (trouble = '' OR n.id = $3)"
                 " LEFT JOIN pooled ON source_id = base_id AND node_id = n.id"
                 " WHERE coalesce(size, $1) > 0)"
                 " SELECT id, base_id FROM (SELECT DISTINCT ON (id) id, base_id, here FROM wanted"
                 " WHERE missing >= CASE WHEN is_default THEN 1 ELSE rank END"
                 " ORDER BY id, here, is_default DESC) AS chosen ORDER BY here, random() LIMIT $2",
                 DB_ARGS(DB_INT(api->pool->size), DB_INT(REFILL_WIDTH), DB_TEXT(NODE_LOCAL)),
                 &arena, &shortfall.rows, err) < 0)
        return -1;
    int result =
        parallel_run((size_t)shortfall.rows.count, REFILL_WIDTH, add_machine, &shortfall, err);
    return shortfall.lessened ? 1 : result;
}

static int refill(struct api *api, struct error *err)
{
    char holder[24];
    text_format(holder, sizeof(holder), "%" PRId64, presence_owner(api->presence));
    int progress = 1;
    while (progress > 0 && service_sleep_until(0)) {
        progress = lease_acquire(api->redis, LEASE_NAME, holder, LEASE_MS, err);
        if (progress > 0)
            progress = refill_once(api, err);
        /* While creates keep coming this loop does not end, and they are what takes the room. */
        if (progress > 0 && doom_surplus(api, err) < 0)
            progress = -1;
    }
    lease_release(api->redis, LEASE_NAME, holder);
    return progress < 0 ? -1 : 0;
}

static void set_readiness(struct warm_pool *pool, bool ready, const struct error *failure)
{
    LOCKED(&pool->mutex);
    pool->ready = ready;
    pool->failure = failure ? *failure : (struct error){0};
}

int warm_pool_maintain(struct api *api, struct error *err)
{
    /* One node that fails must not keep the others' pools from filling. */
    struct error later;
    bool awaited = local_node_greet(api, err) < 0;
    bool failed = awaited;
    failed |= keep_default_pools(api, failed ? &later : err) < 0;
    failed |= trim(api, failed ? &later : err) < 0;
    /* A wait for the vm service is no failure, which would stand all through the base's boot. */
    if (failed)
        set_readiness(api->pool, false, awaited ? NULL : err);
    /* Creates work without a pool, but the first wait for it, to be quick from the start. */
    int result = refill(api, failed ? &later : err);
    if (!failed)
        set_readiness(api->pool, true, NULL);
    return failed ? -1 : result;
}

bool warm_pool_is_ready(struct warm_pool *pool, struct error *out_failure)
{
    LOCKED(&pool->mutex);
    *out_failure = pool->failure;
    return pool->ready;
}
