#include "services/api/sandbox/wake.h"

#include "lib/log/log.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/reaper.h"
#include "services/api/sandbox/assignment.h"
#include "services/api/sandbox/checkpoint.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/refresh.h"
#include "services/api/sandbox/save.h"
#include "services/api/volume/mount.h"
#include "services/api/volume/writer.h"

/* Where a sandbox's next machine comes from. */
struct origin {
    const char *snapshot_id;
    bool boot;
    bool rewinds; /* output that readers have seen may be lost */
    const char *reason;
    bool is_base; /* which is no state to go back to later */
};

/* A VM on another node may outlast the commit by long, if that node is out of reach. */
static int halt_elsewhere(const struct api *api, const struct sandbox *sandbox,
                          const struct machine *successor, struct error *err)
{
    if (!sandbox_has_vm(sandbox) || text_equal(sandbox->machine.node_id, successor->node_id) ||
        machine_pause(api, &sandbox->machine, false, err) == 0)
        return 0;
    return err->kind == ERROR_NOT_FOUND || err->kind == ERROR_PRECONDITION ? 0 : -1;
}

static int place(struct operation *operation, struct sandbox *sandbox, const struct origin *origin,
                 struct error *err)
{
    struct api *api = operation->api;
    struct machine_plan plan;
    if (!origin->reason)
        return error_no_memory(err);
    if (reaper_stop_remains(api, sandbox->view->id, err) < 0 ||
        writer_finish(operation, sandbox, err) < 0 ||
        (origin->rewinds && assignment_rewind(api, sandbox, err) < 0) ||
        assignment_plan(api, sandbox, origin->snapshot_id, &operation->arena, &plan, err) < 0)
        return -1;

    plan.boot = origin->boot;
    struct machine machine;
    if (machine_launch(operation, &plan, &machine, err) < 0 ||
        halt_elsewhere(api, sandbox, &machine, err) < 0)
        return -1;
    const struct sandbox_change change = {
        .state = SANDBOX_RUNNING,
        .reason = origin->reason,
        .machine = &machine,
        .generation = sandbox->generation,
        .snapshot_id = origin->is_base ? "" : origin->snapshot_id,
    };
    return sandbox_commit(operation, &change, err);
}

static int offer_boot(const struct sandbox *sandbox, struct error *err)
{
    if (err->kind != ERROR_PRECONDITION)
        return -1;
    return error_set(err, ERROR_PRECONDITION,
                     "%s; `berth wake %s --boot` boots it from its disk, which keeps its files",
                     err->message, sandbox->view->id);
}

static int wake_paused(struct operation *operation, const struct sandbox *sandbox,
                       struct error *err)
{
    if (machine_tell(operation->api, "Resume", &sandbox->machine, err) < 0)
        return -1;
    refresh_identity(operation, sandbox); /* its trust or placeholders may have changed meanwhile */
    if (writer_grow(operation, sandbox, err) < 0)
        log_warn("grow the volumes of sandbox %s: %s", sandbox->view->id, err->message);
    const struct sandbox_change change = {
        .state = SANDBOX_RUNNING,
        .reason = arena_printf(&operation->arena, "woken %s", operation->cause)};
    return change.reason ? sandbox_commit(operation, &change, err) : error_no_memory(err);
}

static int wake_suspended(struct operation *operation, struct sandbox *sandbox, bool boot,
                          struct error *err)
{
    const struct origin origin = {
        .snapshot_id = sandbox->snapshot_id,
        .boot = boot,
        .rewinds = boot,
        .reason = arena_printf(&operation->arena, "%s %s", boot ? "booted from its disk" : "woken",
                               operation->cause),
    };
    return place(operation, sandbox, &origin, err) < 0 ? offer_boot(sandbox, err) : 0;
}

/* Describes the snapshot that a failed sandbox can go back to, if it has one. */
static int find_fallback(struct operation *operation, const struct sandbox *sandbox,
                         struct origin *out, bool *out_is_checkpointed, struct error *err)
{
    enum {
        HAS_MEMORY,
        IS_BASE,
        CHECKPOINT_ID,
        IS_CHECKPOINTED,
        TAKEN_AT
    };
    struct db_rows rows;
    if (db_query(operation->api->db,
                 "SELECT has_memory, shared_name IS NOT NULL,"
                 " (SELECT max(id) FROM checkpoints WHERE snapshot_id = $2),"
                 " EXISTS (SELECT FROM checkpoints WHERE sandbox_id = $1), " DB_RFC3339(
                     "created_at") " FROM snapshots WHERE id = $2",
                 DB_ARGS(DB_TEXT(sandbox->view->id), DB_TEXT(sandbox->snapshot_id)),
                 &operation->arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return 0;

    *out_is_checkpointed = db_bool(&rows, 0, IS_CHECKPOINTED);
    *out = (struct origin){.snapshot_id = sandbox->snapshot_id,
                           .boot = !db_bool(&rows, 0, HAS_MEMORY),
                           .rewinds = true,
                           .is_base = db_bool(&rows, 0, IS_BASE)};
    if (out->is_base)
        out->reason = "restored from its base";
    else if (db_is_null(&rows, 0, CHECKPOINT_ID))
        out->reason = arena_printf(&operation->arena, "%s from the state that was stored at %s",
                                   out->boot ? "booted" : "restored", db_text(&rows, 0, TAKEN_AT));
    else
        out->reason = arena_printf(&operation->arena, "restored from checkpoint %s",
                                   db_text(&rows, 0, CHECKPOINT_ID));
    return 0;
}

/* ERROR_NOT_FOUND if the disk that a failed sandbox died with cannot be had. */
static int save_disk(struct operation *operation, const struct sandbox *sandbox,
                     struct capture *out, struct error *err)
{
    const char *node_id = sandbox->machine.node_id;
    int dead = node_is_dead(operation->api, node_id, err);
    if (dead < 0)
        return -1;
    if (dead)
        return error_set(err, ERROR_NOT_FOUND,
                         "the disk of sandbox %s is on the dead node \"%s\" until that comes back",
                         sandbox->view->id, node_id);
    if (*node_id && save_sandbox(operation, sandbox, false, out, err) == 0)
        return 0;
    if (*node_id && err->kind != ERROR_NOT_FOUND)
        return -1;
    return error_set(err, ERROR_NOT_FOUND, "the node has lost the disk of sandbox %s",
                     sandbox->view->id);
}

/* One with a checkpoint goes back to the last state that was stored. Any other boots from the disk
 * that it died with, and goes back only if the node has lost that too. */
static int wake_failed(struct operation *operation, struct sandbox *sandbox, bool boot,
                       struct error *err)
{
    struct origin fallback = {0};
    bool is_checkpointed = false;
    if (find_fallback(operation, sandbox, &fallback, &is_checkpointed, err) < 0)
        return -1;

    if (boot || !is_checkpointed || fallback.boot) {
        struct capture disk;
        if (save_disk(operation, sandbox, &disk, err) == 0) {
            const struct origin own = {.snapshot_id = disk.snapshot_id,
                                       .boot = true,
                                       .rewinds = true,
                                       .reason = "booted from its disk"};
            return place(operation, sandbox, &own, err);
        }
        if (err->kind != ERROR_NOT_FOUND)
            return -1;
        if (!fallback.snapshot_id)
            return error_set(err, ERROR_PRECONDITION,
                             "%s, and the sandbox was never checkpointed or suspended",
                             err->message);
        if (boot && !fallback.boot) {
            fallback.boot = true;
            fallback.reason = "booted from the disk that was last stored";
        }
    }
    return place(operation, sandbox, &fallback, err) < 0 ? offer_boot(sandbox, err) : 0;
}

static int run_wake(struct operation *operation, struct error *err)
{
    const Berth__V1__WakeSandboxRequest *request = operation->request;
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    switch (sandbox.view->state) {
    case SANDBOX_PAUSED:
        return wake_paused(operation, &sandbox, err);
    case SANDBOX_SUSPENDED:
        return wake_suspended(operation, &sandbox, request->boot, err);
    case SANDBOX_FAILED:
        /* It failed after a call chose to wake it. Going back is for its owner to ask. */
        if (!*operation->project_id)
            return sandbox_commit(operation, NULL, err);
        /* No stored memory fits a volume that has been written to since. */
        return wake_failed(operation, &sandbox, request->boot || mounts_writable(&sandbox), err);
    default:
        return sandbox_commit(operation, NULL, err);
    }
}

const struct operation_kind wake_operation = {
    .name = "wake",
    .request_type = &berth__v1__wake_sandbox_request__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .run = run_wake,
    .undo = mend_undo,
};

/* The old machine runs on until the new one is up, so a rollback that fails loses nothing. */
static int run_rollback(struct operation *operation, struct error *err)
{
    const Berth__V1__RollbackSandboxRequest *request = operation->request;
    struct sandbox sandbox;
    struct checkpoint checkpoint;
    if (sandbox_load_held(operation, &sandbox, err) < 0 ||
        checkpoint_load(operation->api->db, sandbox.view->project_id, request->checkpoint_id,
                        &operation->arena, &checkpoint, err) < 0)
        return -1;
    if (!text_equal(checkpoint.view->sandbox_id, sandbox.view->id))
        return error_set(err, ERROR_INVALID,
                         "checkpoint %s is of sandbox %s; `berth create --from` starts a new "
                         "sandbox from it",
                         checkpoint.view->id, checkpoint.view->sandbox_id);
    if (!request->boot && mounts_writable(&sandbox))
        return error_set(
            err, ERROR_PRECONDITION,
            "the memory of checkpoint %s no longer fits the volume %s; with --boot, "
            "sandbox %s boots from the checkpoint's disk and the volume stays as it is",
            checkpoint.view->id, mounts_writable(&sandbox), sandbox.view->id);

    const struct origin origin = {
        .snapshot_id = checkpoint.snapshot_id,
        .boot = request->boot,
        .rewinds = true,
        .reason = arena_printf(&operation->arena, "%s checkpoint %s",
                               request->boot ? "booted from the disk of" : "rolled back to",
                               checkpoint.view->id),
    };
    return place(operation, &sandbox, &origin, err);
}

const struct operation_kind rollback_operation = {
    .name = "rollback",
    .request_type = &berth__v1__rollback_sandbox_request__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .run = run_rollback,
    .undo = mend_undo,
};
