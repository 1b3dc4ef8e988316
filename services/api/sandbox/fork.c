#include "services/api/sandbox/fork.h"

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/parallel.h"
#include "services/api/sandbox/assignment.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/save.h"
#include "services/api/volume/mount.h"

#define CHILDREN_MAX 64
#define LAUNCH_WIDTH 4

struct litter {
    struct operation *operation;
    struct sandbox parent;
    struct capture saved;
    size_t count;
    atomic_bool lost; /* a child has failed, so starting the rest would only hold the parent */
    struct child {
        char id[ID_SIZE];
        struct machine machine;
    } children[CHILDREN_MAX];
};

static size_t children_asked(const Berth__V1__ForkSandboxRequest *request)
{
    return request->count_choice_case ? request->count : 1;
}

int fork_serve(struct rpc_call *call, const Berth__V1__ForkSandboxRequest *request,
               Berth__V1__ForkSandboxResponse *reply, struct error *err)
{
    if (children_asked(request) < 1 || children_asked(request) > CHILDREN_MAX)
        return error_set(err, ERROR_INVALID, "count must be from 1 to %d", CHILDREN_MAX);
    const struct journal_order order = {
        .kind = &fork_operation, .sandbox_id = request->sandbox_id, .request = &request->base};
    return journal_serve(call, &order, &reply->base, err);
}

/* Adds the children's rows, held by this operation. A run that was cut off left them already. */
static int add_children(struct litter *litter, struct error *err)
{
    struct operation *operation = litter->operation;
    AUTO(db_rollback) struct db *transaction = NULL;
    struct db_rows earlier;
    if (operation_lock(operation, &transaction, err) < 0 ||
        db_query(transaction,
                 "SELECT id FROM sandboxes WHERE operation_id = $1 AND state = 'creating'",
                 DB_ARGS(DB_TEXT(operation->id)), &operation->arena, &earlier, err) < 0)
        return -1;

    for (int i = 0; i < (int)litter->count; i++) {
        struct child *child = &litter->children[i];
        if (i < earlier.count) {
            TEXT_COPY(child->id, db_text(&earlier, i, 0));
            continue;
        }
        id_generate(child->id);
        if (db_execute(
                transaction,
                "INSERT INTO sandboxes (id, parent_id, operation_id, reason, project_id, spec,"
                " labels, defaults, policy, idle_seconds, checkpoint_seconds,"
                " manual_wake, awake_seconds, suspend_at_expiry, retention_seconds, annotation,"
                " quota_cpus, quota_memory, quota_disk, keep_checkpoints, expires_at)"
                " SELECT $1, id, operation_id, 'by a fork of ' || id, project_id, spec,"
                " labels, defaults, policy, idle_seconds, checkpoint_seconds,"
                " manual_wake, awake_seconds, suspend_at_expiry, retention_seconds, annotation,"
                " quota_cpus, quota_memory, quota_disk,"
                " keep_checkpoints, CASE WHEN awake_seconds = 0 THEN expires_at END"
                " FROM sandboxes WHERE id = $2",
                DB_ARGS(DB_TEXT(child->id), DB_TEXT(operation->sandbox_id)), err) < 0 ||
            mounts_inherit(transaction, &litter->parent, child->id, err) < 0)
            return -1;
    }
    return db_commit(&transaction, err);
}

static int launch_child(struct litter *litter, size_t index, struct error *err)
{
    struct child *child = &litter->children[index];
    struct api *api = litter->operation->api;
    AUTO(arena_free) struct arena arena = {0};
    struct sandbox sandbox;
    struct machine_plan plan;
    if (grants_inherit(api, assignment_owner(&litter->parent), child->id, err) < 0 ||
        sandbox_load(api->db, child->id, &arena, &sandbox, err) < 0)
        return -1;
    sandbox.generation = litter->parent.generation;
    if (assignment_plan(api, &sandbox, litter->saved.snapshot_id, &arena, &plan, err) < 0)
        return -1;
    return machine_launch(litter->operation, &plan, &child->machine, err);
}

static int launch_unless_lost(void *context, size_t index, struct error *err)
{
    struct litter *litter = context;
    if (litter->lost || launch_child(litter, index, err) == 0)
        return 0;
    litter->lost = true;
    return -1;
}

static int commit_children(struct litter *litter, struct error *err)
{
    struct operation *operation = litter->operation;
    struct arena *arena = &operation->arena;
    Berth__V1__ForkSandboxResponse *result =
        arena_message(arena, &berth__v1__fork_sandbox_response__descriptor);
    Berth__V1__Sandbox **views = arena_alloc(arena, litter->count, sizeof(void *));
    struct sandbox_change change = {
        .state = SANDBOX_RUNNING,
        .reason = arena_printf(arena, "forked from %s", operation->sandbox_id),
        .generation = litter->parent.generation,
        .snapshot_id = litter->saved.snapshot_id,
    };
    if (!result || !views || !change.reason)
        return error_no_memory(err);

    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0)
        return -1;
    for (size_t i = 0; i < litter->count; i++) {
        struct sandbox child;
        change.machine = &litter->children[i].machine;
        if (sandbox_apply(operation, transaction, litter->children[i].id, &change, err) < 0 ||
            sandbox_load(transaction, litter->children[i].id, arena, &child, err) < 0)
            return -1;
        views[i] = child.view;
    }
    result->sandboxes = views;
    result->n_sandboxes = litter->count;
    result->paused_ms = litter->saved.paused_ms;
    return operation_succeed(operation, &transaction, &result->base, err);
}

static int run_fork(struct operation *operation, struct error *err)
{
    struct litter litter = {.operation = operation, .count = children_asked(operation->request)};
    if (sandbox_load_held(operation, &litter.parent, err) < 0)
        return -1;
    if (litter.parent.view->state == SANDBOX_FAILED)
        return sandbox_refuse(&litter.parent, "fork", err);
    if (mounts_writable(&litter.parent))
        return error_set(err, ERROR_PRECONDITION,
                         "cannot fork sandbox %s: it writes to the volume %s, which can have only "
                         "one writer",
                         operation->sandbox_id, mounts_writable(&litter.parent));
    if (save_sandbox(operation, &litter.parent, true, &litter.saved, err) < 0 ||
        add_children(&litter, err) < 0 ||
        parallel_run(litter.count, LAUNCH_WIDTH, launch_unless_lost, &litter, err) < 0)
        return error_wrap(err, "sandbox %s was not forked", operation->sandbox_id);
    return commit_children(&litter, err);
}

const struct operation_kind fork_operation = {
    .name = "fork",
    .request_type = &berth__v1__fork_sandbox_request__descriptor,
    .result_type = &berth__v1__fork_sandbox_response__descriptor,
    .run = run_fork,
    .undo = mend_undo,
};
