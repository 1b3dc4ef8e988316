#include "services/api/sandbox/timers.h"

#include <sys/param.h>

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/journal/presence.h"
#include "services/api/sandbox/bounds.h"
#include "services/api/sandbox/checkpoint.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/sleep.h"
#include "services/api/tenancy/auth.h"
#include "services/api/worker.h"

/* How many operations of timers may be under way, so that those which fall due together swamp no
 * node and do not crowd out users' calls. Deleting and mending never wait behind snapshots.
 * Sandboxes that are on no node count as one more node. */
#define NODE_QUICK_MAX 32
#define NODE_SNAPSHOTS_MAX 8
#define REPLICA_MAX 128
#define REPLICA_SNAPSHOTS_MAX 96 /* of those */
#define BACKLOG_PAUSE_MS 250     /* until the next round, if some had to wait */

/* As run_expire() decides, but only if there is a VM to store. */
#define EXPIRY_STORES "(suspend_at_expiry AND s.state IN ('running', 'paused'))"

/* In the order of the CASE below, which is that of urgency. From 2 on they take a snapshot. */
static const struct journal_order duties[] = {
    {.kind = &expire_operation, .cause = "its lifetime ended"},
    {.kind = &mend_operation},
    {.kind = &expire_operation, .cause = "its lifetime ended"},
    {.kind = &idle_operation, .cause = "it was idle"},
    {.kind = &rolling_operation},
};

enum {
    SANDBOX_ID,
    DUTY,
    HAS_SLOT
};

/* Those that have a slot come first, and the nodes take turns. */
static int find_due(struct api *api, int most, struct arena *arena, struct db_rows *out,
                    struct error *err)
{
    return db_query(
        api->db,
        "WITH due AS (SELECT id, coalesce(node_id, '') AS node, expires_at, checkpointed_at, CASE"
        " WHEN expires_at <= now() THEN CASE WHEN " EXPIRY_STORES " THEN 2 ELSE 0 END"
        " WHEN stale OR refresh_at <= now() THEN 1"
        " WHEN active_at + nullif(idle_seconds, 0) * interval '1 s' <= now() THEN 3"
        " WHEN checkpointed_at + nullif(checkpoint_seconds, 0) * interval '1 s' <= now()"
        " AND state = 'running' THEN 4 END AS duty"
        " FROM sandboxes s WHERE (state IN ('running', 'paused') OR expires_at <= now())"
        " AND operation_id IS NULL AND retry_at <= now()),"
        " busy AS (SELECT coalesce(node_id, '') AS node,"
        " kind IN ('idle', 'rolling') OR kind = 'expire' AND " EXPIRY_STORES " AS stores,"
        " count(*) AS taken, count(*) FILTER (WHERE owner = $1) AS ours"
        " FROM operations o JOIN sandboxes s ON operation_id = o.id WHERE o.state = 'running'"
        " AND kind IN ('expire', 'mend', 'idle', 'rolling') GROUP BY 1, 2),"
        " queued AS (SELECT id, duty, duty >= 2 AS stores, coalesce(taken, 0) + row_number() OVER ("
        " PARTITION BY due.node, duty >= 2 ORDER BY duty NOT IN (0, 2),"
        " CASE WHEN duty IN (0, 2) THEN expires_at ELSE checkpointed_at END, id) AS place"
        " FROM due LEFT JOIN busy ON busy.node = due.node AND stores = (duty >= 2)"
        " WHERE duty IS NOT NULL)"
        " SELECT id, duty, CASE WHEN NOT stores THEN place <= $2 ELSE place <= $3"
        " AND row_number() OVER (PARTITION BY stores ORDER BY place, duty, id)"
        " + (SELECT coalesce(sum(ours), 0) FROM busy WHERE stores) <= $4 END AS has_slot"
        " FROM queued ORDER BY has_slot DESC, stores, place, duty, id LIMIT $5",
        DB_ARGS(DB_INT(presence_owner(api->presence)), DB_INT(NODE_QUICK_MAX),
                DB_INT(NODE_SNAPSHOTS_MAX), DB_INT(REPLICA_SNAPSHOTS_MAX), DB_INT(most)),
        arena, out, err);
}

/* The journal is asked, since a machine is removed after its operation's row says that it ended. */
static int room_in_replica(struct journal *journal)
{
    int taken = journal_count(journal, &expire_operation) +
                journal_count(journal, &mend_operation) + journal_count(journal, &idle_operation) +
                journal_count(journal, &rolling_operation);
    return MAX(REPLICA_MAX - taken, 0);
}

int timers_fire(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows due;
    int room = room_in_replica(api->journal);
    if (find_due(api, room + 1, &arena, &due, err) < 0)
        return -1;

    for (int row = 0; row < due.count; row++) {
        if (row == room || !db_bool(&due, row, HAS_SLOT)) {
            worker_nudge_in(api->workers[WORKER_CONTROLLER], BACKLOG_PAUSE_MS);
            break;
        }
        struct journal_order order = duties[db_int(&due, row, DUTY)];
        order.sandbox_id = db_text(&due, row, SANDBOX_ID);
        if (journal_spawn(api, &order, err) < 0 && err->kind != ERROR_CONFLICT &&
            err->kind != ERROR_NOT_FOUND)
            return -1;
    }
    return 0;
}

int timers_update(struct rpc_call *call, const Berth__V1__UpdateSandboxRequest *request,
                  Berth__V1__Sandbox *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    uint32_t keep =
        request->keep_checkpoints ? request->keep_checkpoints : DEFAULT_KEEP_CHECKPOINTS;
    const char *annotation = request->annotation_choice_case ? request->annotation : NULL;
    if (bounds_check_timers(request->idle_seconds, request->lifetime_seconds,
                            request->checkpoint_seconds, keep, err) < 0 ||
        bounds_check_kept(request->retention_seconds, annotation ?: "", err) < 0)
        return -1;
    int changed = db_execute(
        api->db,
        "UPDATE sandboxes SET active_at = now(),"
        " idle_seconds = CASE WHEN $3 THEN $4 ELSE idle_seconds END,"
        " expires_at = CASE WHEN $5 THEN now() + nullif($6, 0) * interval '1 s'"
        " ELSE expires_at END,"
        " checkpoint_seconds = CASE WHEN $7 THEN $8 ELSE checkpoint_seconds END,"
        " keep_checkpoints = CASE WHEN $9 THEN $10 ELSE keep_checkpoints END,"
        " manual_wake = CASE WHEN $11 THEN $12 ELSE manual_wake END,"
        " retention_seconds = CASE WHEN $13 THEN $14 ELSE retention_seconds END,"
        " annotation = coalesce($15, annotation)"
        " WHERE id = $1 AND live_project_id = $2"
        " AND NOT ($5 AND awake_seconds > 0 AND state IN ('suspended', 'failed') AND NOT "
        "interrupted)"
        " AND NOT EXISTS (SELECT FROM operations o"
        " WHERE o.id = sandboxes.operation_id AND kind = 'expire')",
        DB_ARGS(DB_TEXT(request->sandbox_id), DB_TEXT(auth_principal(call)->project_id),
                DB_BOOL(request->idle_choice_case), DB_INT(request->idle_seconds),
                DB_BOOL(request->lifetime_choice_case), DB_INT(request->lifetime_seconds),
                DB_BOOL(request->checkpoint_choice_case), DB_INT(request->checkpoint_seconds),
                DB_BOOL(request->keep_choice_case), DB_INT(keep),
                DB_BOOL(request->manual_wake_choice_case), DB_BOOL(request->manual_wake),
                DB_BOOL(request->retention_choice_case), DB_INT(request->retention_seconds),
                DB_TEXT(annotation)),
        err);
    struct sandbox sandbox;
    if (changed < 0 || sandbox_find(call, request->sandbox_id, &sandbox, err) < 0)
        return -1;
    if (!changed && !sandbox_has_vm(&sandbox) && sandbox.view->awake_seconds &&
        !sandbox.view->interrupted)
        return sandbox_refuse(&sandbox, "change the lifetime of", err);
    if (!changed)
        return error_set(err, ERROR_CONFLICT, "the lifetime of sandbox %s has just ended",
                         request->sandbox_id);
    *reply = *sandbox.view;
    return 0;
}
