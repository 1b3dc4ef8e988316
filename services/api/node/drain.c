#include "services/api/node/drain.h"

#include "lib/log/log.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/node/reaper.h"
#include "services/api/parallel.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/move.h"
#include "services/api/sandbox/save.h"
#include "services/api/volume/writer.h"

#define DRAIN_WIDTH 4
#define ROUND_PAUSE_MS 250
/* For builds and the like, which cannot move. */
#define OTHER_WORK_WAIT_MS (30 * 60 * 1000L)

struct drain {
    struct api *api;
    const struct drain_order *order;
    struct db_rows sandboxes;
    atomic_uint suspended, moved;
};

struct evacuation {
    const struct drain_order *order;
    /* Both untouched if it had left. */
    Berth__V1__Sandbox__State state; /* as it was there */
    bool moves;
};

/* A failed sandbox's disk is its latest state, so that is what it will wake from. */
static int run_evacuate(struct operation *operation, struct error *err)
{
    struct evacuation *evacuation = (struct evacuation *)operation->admission;
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    if (!text_equal(sandbox.machine.node_id, evacuation->order->node_id))
        return operation_conclude(operation, err);

    bool failed = sandbox.view->state == SANDBOX_FAILED;
    struct capture saved;
    struct sandbox_change change = {.state = failed ? SANDBOX_FAILED : SANDBOX_SUSPENDED,
                                    .reason = failed ? sandbox.view->reason : operation->cause,
                                    .leaves_node = true,
                                    .snapshot_id = saved.snapshot_id};
    if ((failed && writer_finish(operation, &sandbox, err) < 0) ||
        save_sandbox(operation, &sandbox, false, &saved, err) < 0) {
        if (!failed || err->kind != ERROR_NOT_FOUND)
            return error_wrap(err, "sandbox %s was not stored", sandbox.view->id);
        change.snapshot_id = NULL; /* the node had lost the disk already */
    }

    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0 ||
        sandbox_apply(operation, transaction, operation->sandbox_id, &change, err) < 0)
        return -1;
    bool may_move = sandbox.view->state == SANDBOX_RUNNING && !evacuation->order->suspend_only;
    int marked = may_move ? move_begin(operation, transaction, err) : 0;
    if (marked < 0)
        return -1;
    evacuation->state = sandbox.view->state;
    evacuation->moves = marked > 0;
    return sandbox_succeed(operation, &transaction, err);
}

const struct operation_kind evacuate_operation = {
    .name = "evacuate",
    .request_type = &berth__v1__empty__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .run = run_evacuate,
    .undo = mend_undo,
};

/* An open node is given work again, even what has just left it, so it would never be empty. */
static int check_still_wanted(const struct drain *drain, struct error *err)
{
    const char *node_id = drain->order->node_id;
    int count = db_execute(drain->api->db, "SELECT FROM nodes WHERE id = $1 AND drain IS NOT NULL",
                           DB_ARGS(DB_TEXT(node_id)), err);
    if (count != 0)
        return count < 0 ? -1 : 0;
    return error_set(err, ERROR_CONFLICT,
                     "node \"%s\" was undrained or restarted before its drain had finished",
                     node_id);
}

static int drain_one(void *context, size_t index, struct error *err)
{
    struct drain *drain = context;
    struct evacuation was = {.order = drain->order};
    const struct journal_order order = {
        .kind = &evacuate_operation,
        .sandbox_id = db_text(&drain->sandboxes, (int)index, 0),
        .cause = "the node was drained",
        .admission = &was,
    };
    if (check_still_wanted(drain, err) < 0)
        return -1;
    /* One that was deleted meanwhile has nothing to lose, and the next round finds any other. */
    if (journal_run(drain->api, &order, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    drain->suspended += was.state == SANDBOX_RUNNING || was.state == SANDBOX_PAUSED;
    drain->moved += was.moves && move_finish(drain->api, order.sandbox_id, drain->order->node_id);
    return 0;
}

/* Returns how many machines were in the way. Operations that were under way when the drain began
 * may add more, hence the rounds. */
static int drain_round(struct drain *drain, struct error *err)
{
    struct api *api = drain->api;
    const char *node_id = drain->order->node_id;
    AUTO(arena_free) struct arena arena = {0};
    if (db_execute(api->db,
                   "UPDATE machines SET state = 'doomed' WHERE node_id = $1 AND state = 'pooled'",
                   DB_ARGS(DB_TEXT(node_id)), err) < 0 ||
        db_query(api->db,
                 "SELECT DISTINCT s.id FROM machines m JOIN sandboxes s ON s.id = sandbox_id"
                 " WHERE m.node_id = $1 AND m.state <> 'doomed'"
                 " AND NOT ($2 AND m.state = 'stopped')",
                 DB_ARGS(DB_TEXT(node_id), DB_BOOL(drain->order->suspend_only)), &arena,
                 &drain->sandboxes, err) < 0 ||
        parallel_run((size_t)drain->sandboxes.count, DRAIN_WIDTH, drain_one, drain, err) < 0 ||
        reaper_clear_node(api, node_id, err) < 0 || check_still_wanted(drain, err) < 0)
        return -1;
    if (drain->order->suspend_only)
        return drain->sandboxes.count;
    return db_execute(api->db, "SELECT FROM machines WHERE node_id = $1 AND state <> 'doomed'",
                      DB_ARGS(DB_TEXT(node_id)), err);
}

static int empty_node(struct rpc_call *call, struct drain *drain, struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + OTHER_WORK_WAIT_MS;
    int left;
    while ((left = drain_round(drain, err)) > 0) {
        if (drain->sandboxes.count > 0)
            deadline_ms = clock_now_ms() + OTHER_WORK_WAIT_MS;
        if (clock_now_ms() > deadline_ms || rpc_call_cancelled(call))
            return error_set(err, ERROR_CONFLICT, "%d VMs are still in use on node \"%s\"", left,
                             drain->order->node_id);
        clock_sleep_ms(ROUND_PAUSE_MS);
    }
    return left;
}

int drain_run(struct rpc_call *call, const struct drain_order *order,
              Berth__V1__DrainNodeResponse *reply, struct error *err)
{
    enum {
        ANSWERS,
        WAS_OPEN
    };
    struct api *api = rpc_call_context(call);
    struct db_rows rows;
    if (db_query(api->db,
                 "UPDATE nodes SET drain = CASE WHEN $2 THEN coalesce(drain, 'until restart')"
                 " ELSE 'until undone' END WHERE id = $1 RETURNING NOT dead AND silent_at > now(),"
                 " (SELECT drain IS NULL FROM nodes WHERE id = $1)",
                 DB_ARGS(DB_TEXT(order->node_id), DB_BOOL(order->until_restart)),
                 rpc_call_arena(call), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return node_not_found(order->node_id, err);
    if (!db_bool(&rows, 0, ANSWERS))
        return error_set(err, ERROR_PRECONDITION,
                         "node \"%s\" is out of reach, so nothing can be moved off it; it will "
                         "take no work when it comes back",
                         order->node_id);

    log_info("draining node \"%s\"", order->node_id);
    struct drain drain = {.api = api, .order = order};
    if (empty_node(call, &drain, err) == 0) {
        reply->suspended = drain.suspended;
        reply->moved = drain.moved;
        return 0;
    }
    /* A single host that could not be drained must not be left with no node at all. */
    struct error ignored;
    if (text_equal(order->node_id, NODE_LOCAL) && db_bool(&rows, 0, WAS_OPEN))
        (void)db_execute(api->db, "UPDATE nodes SET drain = NULL WHERE id = $1",
                         DB_ARGS(DB_TEXT(NODE_LOCAL)), &ignored);
    return -1;
}
