#include "services/api/sandbox/checkpoint.h"

#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/save.h"
#include "services/api/tenancy/auth.h"
#include "services/api/worker.h"

#define CHECKPOINTS_MAX 1024 /* on demand, for one sandbox */

#define VIEW_COLUMNS                                                                               \
    "id, seq, sandbox_id, rolling, stored_bytes, paused_ms, " DB_RFC3339("created_at")
enum {
    ID,
    SEQ,
    SANDBOX_ID,
    ROLLING,
    STORED_BYTES,
    PAUSED_MS,
    CREATED_AT,
    VIEW_END
};

static void read_view(const struct db_rows *rows, int row, Berth__V1__Checkpoint *view)
{
    view->id = db_text(rows, row, ID);
    view->sandbox_id = db_text(rows, row, SANDBOX_ID);
    view->rolling = db_bool(rows, row, ROLLING);
    view->stored_bytes = (uint64_t)db_int(rows, row, STORED_BYTES);
    view->paused_ms = (uint64_t)db_int(rows, row, PAUSED_MS);
    view->created_at = db_text(rows, row, CREATED_AT);
}

static int not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no checkpoint \"%.64s\"", id);
}

int checkpoint_load(struct db *db, const char *project_id, const char *id, struct arena *arena,
                    struct checkpoint *out, struct error *err)
{
    enum {
        SNAPSHOT_ID = VIEW_END,
        SPEC,
        DEFAULTS
    };
    struct db_rows rows;
    if (db_query(db,
                 "SELECT " VIEW_COLUMNS ", snapshot_id, spec, defaults FROM checkpoints"
                 " WHERE id = $1 AND project_id = $2",
                 DB_ARGS(DB_TEXT(id), DB_TEXT(project_id)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return not_found(id, err);

    *out = (struct checkpoint){
        .view = arena_message(arena, &berth__v1__checkpoint__descriptor),
        .snapshot_id = db_text(&rows, 0, SNAPSHOT_ID),
        .spec = db_message(&rows, 0, SPEC, &berth__v1__sandbox__descriptor),
        .template_defaults =
            db_message(&rows, 0, DEFAULTS, &berth__v1__command_defaults__descriptor),
    };
    if (!out->view || !out->spec || !out->template_defaults)
        return error_set(err, ERROR_INTERNAL, "checkpoint %s cannot be read", id);
    read_view(&rows, 0, out->view);
    return 0;
}

static int take_checkpoint(struct operation *operation, bool rolling, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    if (sandbox.view->state == SANDBOX_FAILED)
        return sandbox_refuse(&sandbox, "checkpoint", err);
    struct capture saved;
    if (save_sandbox(operation, &sandbox, true, &saved, err) < 0)
        return error_wrap(err, "sandbox %s was not checkpointed", sandbox.view->id);

    char id[ID_SIZE];
    id_generate(id);
    struct checkpoint checkpoint;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0 ||
        db_execute(
            transaction,
            "WITH sandbox AS (UPDATE sandboxes SET snapshot_id = $3 WHERE id = $2 RETURNING *)"
            " INSERT INTO checkpoints (id, project_id, sandbox_id, snapshot_id, spec,"
            " defaults, rolling, stored_bytes, paused_ms)"
            " SELECT $1, project_id, $2, $3, spec, defaults, $4, $5, $6 FROM sandbox",
            DB_ARGS(DB_TEXT(id), DB_TEXT(operation->sandbox_id), DB_TEXT(saved.snapshot_id),
                    DB_BOOL(rolling), DB_INT(saved.stored_bytes), DB_INT(saved.paused_ms)),
            err) < 0 ||
        db_execute(transaction,
                   "DELETE FROM checkpoints WHERE id IN (SELECT id FROM checkpoints"
                   " WHERE sandbox_id = $1 AND rolling ORDER BY seq DESC OFFSET $2)",
                   DB_ARGS(DB_TEXT(operation->sandbox_id), DB_INT(sandbox.view->keep_checkpoints)),
                   err) < 0 ||
        checkpoint_load(transaction, sandbox.view->project_id, id, &operation->arena, &checkpoint,
                        err) < 0)
        return -1;
    return operation_succeed(operation, &transaction, &checkpoint.view->base, err);
}

static int run_checkpoint(struct operation *operation, struct error *err)
{
    int count = db_execute(operation->api->db,
                           "SELECT FROM checkpoints WHERE sandbox_id = $1 AND NOT rolling",
                           DB_ARGS(DB_TEXT(operation->sandbox_id)), err);
    if (count >= CHECKPOINTS_MAX)
        return error_set(err, ERROR_EXHAUSTED, "sandbox %s has %d checkpoints; delete some first",
                         operation->sandbox_id, CHECKPOINTS_MAX);
    return count < 0 ? -1 : take_checkpoint(operation, false, err);
}

const struct operation_kind checkpoint_operation = {
    .name = "checkpoint",
    .request_type = &berth__v1__empty__descriptor,
    .result_type = &berth__v1__checkpoint__descriptor,
    .run = run_checkpoint,
    .undo = mend_undo,
};

/* The timer starts again first, so that one that fails waits its turn like any other. */
static int run_rolling(struct operation *operation, struct error *err)
{
    if (db_execute(operation->api->db, "UPDATE sandboxes SET checkpointed_at = now() WHERE id = $1",
                   DB_ARGS(DB_TEXT(operation->sandbox_id)), err) < 0)
        return -1;
    return take_checkpoint(operation, true, err);
}

const struct operation_kind rolling_operation = {
    .name = "rolling",
    .request_type = &berth__v1__empty__descriptor,
    .run = run_rolling,
    .undo = mend_undo,
};

int checkpoint_get(struct rpc_call *call, const Berth__V1__CheckpointRef *request,
                   Berth__V1__Checkpoint *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct checkpoint checkpoint;
    if (checkpoint_load(api->db, auth_principal(call)->project_id, request->checkpoint_id,
                        rpc_call_arena(call), &checkpoint, err) < 0)
        return -1;
    *reply = *checkpoint.view;
    return 0;
}

int checkpoint_list(struct rpc_call *call, const Berth__V1__ListCheckpointsRequest *request,
                    Berth__V1__ListCheckpointsResponse *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_page page;
    struct db_rows rows;
    if (db_page_begin_numbered(request->page_size, request->page_token, &page, err) < 0 ||
        db_query(api->db,
                 "SELECT " VIEW_COLUMNS " FROM checkpoints WHERE project_id = $1 AND seq > $2"
                 " AND $4 IN ('', sandbox_id) ORDER BY seq LIMIT $3",
                 DB_ARGS(DB_TEXT(auth_principal(call)->project_id), DB_INT(page.after_number),
                         DB_INT(page.limit), DB_TEXT(request->sandbox_id)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, SEQ);
    reply->checkpoints = arena_messages(arena, &berth__v1__checkpoint__descriptor, rows.count);
    if (!reply->checkpoints)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++)
        read_view(&rows, row, reply->checkpoints[reply->n_checkpoints++]);
    return 0;
}

int checkpoint_delete(struct rpc_call *call, const Berth__V1__CheckpointRef *request,
                      Berth__V1__Empty *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    int count = db_execute(
        api->db, "DELETE FROM checkpoints WHERE id = $1 AND project_id = $2",
        DB_ARGS(DB_TEXT(request->checkpoint_id), DB_TEXT(auth_principal(call)->project_id)), err);
    if (count <= 0)
        return count < 0 ? -1 : not_found(request->checkpoint_id, err);
    worker_nudge(api->workers[WORKER_COLLECTOR]);
    return 0;
}
