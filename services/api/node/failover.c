#include "services/api/node/failover.h"

#include "lib/config/config.h"
#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/api/api.h"
#include "services/api/node/directory.h"
#include "services/api/node/reaper.h"

#define GRACE_DEFAULT_MS 60000
#define GRACE_MIN_MS 6000
#define GRACE_MAX_MS 3600000

#define DECLARE_DEAD "UPDATE nodes SET dead = true, epoch = nextval('node_epochs')"

struct failover {
    struct node_timing timing;
    /* The present run of rounds in which this replica reached the database, and saw that some
     * node's heartbeats do too. Zero after a round in which it did not. */
    int64_t sound_since_ms, sound_until_ms;
};

int failover_new(struct failover **out, struct error *err)
{
    uint64_t setting;
    if (config_ms("BERTH_NODE_GRACE", GRACE_DEFAULT_MS, &setting, err) < 0)
        return -1;
    if (setting < GRACE_MIN_MS || setting > GRACE_MAX_MS)
        return error_set(err, ERROR_INVALID, "BERTH_NODE_GRACE must be from 6s to 1h");
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return error_no_memory(err);
    int64_t grace = (int64_t)setting;
    (*out)->timing = (struct node_timing){.beat_ms = grace / 12,
                                          .silent_ms = grace / 2,
                                          .pause_ms = grace,
                                          .stop_ms = grace * 5 / 4,
                                          .fail_ms = grace * 3 / 2};
    return 0;
}

void failover_free(struct failover *failover)
{
    free(failover);
}

const struct node_timing *failover_timing(const struct failover *failover)
{
    return &failover->timing;
}

/* A node's silence counts only while it could have been heard. Returns 1 if that has been so for
 * the whole time that a node is allowed, or 0. */
static int may_judge(struct api *api, struct error *err)
{
    struct failover *failover = api->failover;
    int heard = db_execute(
        api->db, "SELECT FROM nodes WHERE NOT dead AND silent_at > now() LIMIT 1", NULL, err);
    int64_t now = clock_now_ms();
    if (!failover->sound_until_ms || now - failover->sound_until_ms > failover->timing.silent_ms)
        failover->sound_since_ms = now;
    failover->sound_until_ms = heard > 0 ? now : 0;
    return heard <= 0 ? heard : now - failover->sound_since_ms >= failover->timing.fail_ms;
}

static int judge(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db, DECLARE_DEAD " WHERE NOT dead AND fail_at < now() RETURNING id", NULL,
                 &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++)
        log_warn("node \"%s\" is dead: its heartbeats have stopped", db_text(&rows, row, 0));
    return 0;
}

int failover_run(struct api *api, struct error *err)
{
    int may = may_judge(api, err);
    if (may < 0 || (may && judge(api, err) < 0) ||
        db_execute(api->db, "SELECT fail_over()", NULL, err) < 0)
        return -1;
    return directory_refresh(api, err);
}

/* Its failed sandboxes let go of their disks. One that an operation holds keeps the node. */
static int forget(struct api *api, const char *node_id, struct error *err)
{
    if (db_execute(api->db, "SELECT fail_over()", NULL, err) < 0 ||
        db_execute(api->db,
                   "WITH freed AS (UPDATE sandboxes SET machine_id = NULL, node_id = NULL"
                   " WHERE machine_id IN (SELECT id FROM machines WHERE node_id = $1)"
                   " AND state = 'failed' AND operation_id IS NULL RETURNING id)"
                   " UPDATE machines SET state = 'doomed'"
                   " WHERE node_id = $1 AND sandbox_id IN (SELECT id FROM freed)",
                   DB_ARGS(DB_TEXT(node_id)), err) < 0 ||
        reaper_clear_node(api, node_id, err) < 0)
        return -1;
    if (db_execute(api->db, "DELETE FROM nodes WHERE id = $1 AND dead", DB_ARGS(DB_TEXT(node_id)),
                   err) >= 0)
        return 0;
    if (err->kind == ERROR_PRECONDITION)
        return error_set(err, ERROR_CONFLICT, "operations on node \"%s\" have yet to end", node_id);
    return -1;
}

int failover_remove_node(struct api *api, const char *node_id, struct error *err)
{
    int count = db_execute(api->db,
                           DECLARE_DEAD " WHERE id = $1 AND (dead OR fail_at < now()"
                                        " OR silent_at < now() AND NOT EXISTS"
                                        " (SELECT FROM machines WHERE node_id = $1))",
                           DB_ARGS(DB_TEXT(node_id)), err);
    if (count != 0)
        return count < 0 ? -1 : forget(api, node_id, err);

    count = db_execute(api->db, "SELECT FROM nodes WHERE id = $1", DB_ARGS(DB_TEXT(node_id)), err);
    if (count <= 0)
        return count < 0 ? -1 : node_not_found(node_id, err);
    return error_set(err, ERROR_PRECONDITION,
                     "node \"%s\" may still be running VMs: drain it, stop it, and try again once "
                     "it is listed as silent or dead",
                     node_id);
}
