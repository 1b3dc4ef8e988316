#include "services/api/sandbox/timers.h"

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/sandbox/bounds.h"
#include "services/api/sandbox/checkpoint.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/sleep.h"
#include "services/api/tenancy/auth.h"

/* So that timers that fall due together do not crowd out users' calls. Deleting and mending never
 * wait behind snapshots. */
#define QUICK_DUTIES_MAX 16 /* started in one round */
#define SNAPSHOTS_MAX 8     /* under way at once */

/* In the order of the CASE below. */
static const struct journal_order duties[] = {
    {.kind = &expire_operation, .cause = "its lifetime ended"},
    {.kind = &mend_operation},
    {.kind = &idle_operation, .cause = "it was idle"},
    {.kind = &rolling_operation},
};

int timers_fire(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows due;
    if (db_query(api->db,
                 "WITH due AS (SELECT id, checkpointed_at, CASE"
                 " WHEN expires_at <= now() THEN 0"
                 " WHEN stale OR refresh_at <= now() THEN 1"
                 " WHEN active_at + nullif(idle_seconds, 0) * interval '1 s' <= now() THEN 2"
                 " WHEN checkpointed_at + nullif(checkpoint_seconds, 0) * interval '1 s' <= now()"
                 " AND state = 'running' THEN 3 END AS duty"
                 " FROM sandboxes WHERE (state IN ('running', 'paused') OR expires_at <= now())"
                 " AND operation_id IS NULL AND retry_at <= now())"
                 " (SELECT id, duty FROM due WHERE duty < 2 LIMIT $1)"
                 " UNION ALL (SELECT id, duty FROM due WHERE duty >= 2 ORDER BY checkpointed_at"
                 " LIMIT greatest(0, $2 - (SELECT count(*) FROM operations"
                 " WHERE state = 'running' AND kind IN ('idle', 'rolling'))))",
                 DB_ARGS(DB_INT(QUICK_DUTIES_MAX), DB_INT(SNAPSHOTS_MAX)), &arena, &due, err) < 0)
        return -1;

    for (int row = 0; row < due.count; row++) {
        struct journal_order order = duties[db_int(&due, row, 1)];
        order.sandbox_id = db_text(&due, row, 0);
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
