#include "services/api/sandbox/sleep.h"

#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/node/machine.h"
#include "services/api/sandbox/activity.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/save.h"
#include "services/api/volume/writer.h"

static int run_pause(struct operation *operation, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    if (!sandbox_has_vm(&sandbox))
        return sandbox_refuse(&sandbox, "pause", err);
    if (sandbox.view->state == SANDBOX_PAUSED)
        return sandbox_commit(operation, NULL, err);

    /* The guest syncs now, since it cannot when it is suspended later. */
    if (machine_pause(operation->api, &sandbox.machine, true, err) < 0)
        return -1;
    const struct sandbox_change change = {.state = SANDBOX_PAUSED, .reason = operation->cause};
    return sandbox_commit(operation, &change, err);
}

const struct operation_kind pause_operation = {
    .name = "pause",
    .request_type = &berth__v1__empty__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .run = run_pause,
    .undo = mend_undo,
};

/* If a drain suspended it, this ends the run and the move that the drain left open. */
static int stay_suspended(struct operation *operation, struct error *err)
{
    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0 ||
        db_execute(transaction,
                   "UPDATE sandboxes SET interrupted = false, move_tries = 0, reason = $2"
                   " WHERE id = $1 AND (interrupted OR move_tries > 0)",
                   DB_ARGS(DB_TEXT(operation->sandbox_id), DB_TEXT(operation->cause)), err) < 0)
        return -1;
    return sandbox_succeed(operation, &transaction, err);
}

static int run_suspend(struct operation *operation, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    if (sandbox.view->state == SANDBOX_SUSPENDED)
        return stay_suspended(operation, err);
    if (!sandbox_has_vm(&sandbox))
        return sandbox_refuse(&sandbox, "suspend", err);

    struct capture saved;
    if (save_sandbox(operation, &sandbox, false, &saved, err) < 0)
        return error_wrap(err, "sandbox %s was not suspended", sandbox.view->id);
    const struct sandbox_change change = {
        .state = SANDBOX_SUSPENDED, .reason = operation->cause, .snapshot_id = saved.snapshot_id};
    return sandbox_commit(operation, &change, err);
}

const struct operation_kind suspend_operation = {
    .name = "suspend",
    .request_type = &berth__v1__empty__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .run = run_suspend,
    .undo = mend_undo,
};

static int run_idle(struct operation *operation, struct error *err)
{
    /* A call notes itself before it looks at the sandbox, so it is either seen here or sees that
     * the sandbox is held. The timer is put back first, so that a store that is down does not have
     * the guest stand still again and again. */
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    int idle = 0;
    if (!activity_is_recent(operation->api->activity, sandbox.view->project_id, sandbox.view->id))
        idle =
            db_execute(operation->api->db,
                       "UPDATE sandboxes"
                       " SET active_at = now() - greatest(idle_seconds - 300, 0) * interval '1 s'"
                       " WHERE id = $1 AND idle_seconds > 0"
                       " AND active_at + idle_seconds * interval '1 s' <= now()",
                       DB_ARGS(DB_TEXT(operation->sandbox_id)), err);
    if (idle < 0)
        return -1;
    return idle ? run_suspend(operation, err) : operation_conclude(operation, err);
}

const struct operation_kind idle_operation = {
    .name = "idle",
    .request_type = &berth__v1__empty__descriptor,
    .run = run_idle,
    .undo = mend_undo,
};

/* It asks nothing of the node, so a sandbox can always be deleted, unless that would lose what it
 * wrote to a volume. */
static int run_delete(struct operation *operation, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0 ||
        writer_finish(operation, &sandbox, err) < 0)
        return error_wrap(err, "sandbox %s was not deleted", operation->sandbox_id);

    const struct sandbox_change change = {
        .state = SANDBOX_DELETED, .reason = operation->cause, .snapshot_id = ""};
    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0 ||
        sandbox_apply(operation, transaction, operation->sandbox_id, &change, err) < 0 ||
        db_execute(transaction, "DELETE FROM checkpoints WHERE sandbox_id = $1 AND rolling",
                   DB_ARGS(DB_TEXT(operation->sandbox_id)), err) < 0)
        return -1;
    return sandbox_succeed(operation, &transaction, err);
}

const struct operation_kind delete_operation = {
    .name = "delete",
    .request_type = &berth__v1__empty__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .run = run_delete,
    .undo = mend_undo,
};

/* Changing the lifetime takes no turn, so it may have come between the timer and the hold. */
static int run_expire(struct operation *operation, struct error *err)
{
    struct db_rows expired;
    if (db_query(operation->api->db,
                 "SELECT suspend_at_expiry AND (state IN ('running', 'paused') OR interrupted)"
                 " FROM sandboxes WHERE id = $1 AND expires_at <= now()",
                 DB_ARGS(DB_TEXT(operation->sandbox_id)), &operation->arena, &expired, err) < 0)
        return -1;
    if (expired.count == 0)
        return operation_conclude(operation, err);
    return db_bool(&expired, 0, 0) ? run_suspend(operation, err) : run_delete(operation, err);
}

const struct operation_kind expire_operation = {
    .name = "expire",
    .request_type = &berth__v1__empty__descriptor,
    .run = run_expire,
    .undo = mend_undo,
};
