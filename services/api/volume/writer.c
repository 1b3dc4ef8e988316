#include "services/api/volume/writer.h"

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/sandbox/mend.h"
#include "services/api/volume/drive_capture.h"
#include "services/api/volume/mount.h"

static int save(struct operation *operation, const struct sandbox *sandbox, bool resume,
                struct error *err)
{
    if (!*sandbox->machine.id || !mounts_writable(sandbox))
        return 0;
    /* Then the volume stays as it was last stored. */
    int lost = node_is_dead(operation->api, sandbox->machine.node_id, err);
    if (lost != 0)
        return lost < 0 ? -1 : 0;
    return drives_save(operation, sandbox->view->project_id, &sandbox->machine, resume, err);
}

int writer_finish(struct operation *operation, const struct sandbox *sandbox, struct error *err)
{
    return save(operation, sandbox, false, err);
}

static int run_flush(struct operation *operation, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0 ||
        save(operation, &sandbox, sandbox.view->state == SANDBOX_RUNNING, err) < 0)
        return -1;
    return operation_conclude(operation, err);
}

const struct operation_kind flush_operation = {
    .name = "flush",
    .request_type = &berth__v1__empty__descriptor,
    .run = run_flush,
    .undo = mend_undo,
};

int writer_grow(struct operation *operation, const struct sandbox *sandbox, struct error *err)
{
    return mounts_writable(sandbox) ? drives_grow(operation->api, &sandbox->machine, err) : 0;
}

/* One that is not running catches up when it wakes. */
static int run_grow(struct operation *operation, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0 ||
        (sandbox.view->state == SANDBOX_RUNNING && writer_grow(operation, &sandbox, err) < 0))
        return -1;
    return operation_conclude(operation, err);
}

const struct operation_kind grow_operation = {
    .name = "grow",
    .request_type = &berth__v1__empty__descriptor,
    .run = run_grow,
};

static bool is_gone(struct rpc_call *call, const char *sandbox_id)
{
    struct sandbox sandbox;
    struct error err;
    return sandbox_find(call, sandbox_id, &sandbox, &err) < 0 && err.kind == ERROR_NOT_FOUND;
}

/* A writer that was deleted meanwhile has stored the volume, and left nothing to do. */
static int ask_writer(struct rpc_call *call, const struct volume *volume,
                      const struct operation_kind *kind, struct error *err)
{
    const char *writer = volume->view->writer;
    const struct journal_order order = {.kind = kind, .sandbox_id = writer};
    if (!*writer || journal_run(rpc_call_context(call), &order, err) == 0 || is_gone(call, writer))
        return 0;
    return error_wrap(err, "%s volume \"%s\" in sandbox %s", kind->name, volume->view->name,
                      writer);
}

int writer_find_current(struct rpc_call *call, const char *name, struct volume *out,
                        struct error *err)
{
    if (volume_find(call, name, out, err) < 0 || ask_writer(call, out, &flush_operation, err) < 0)
        return -1;
    return *out->view->writer ? volume_find(call, name, out, err) : 0;
}

/* The row goes first, so that no drive is ever larger than its volume. A repeat does the rest. */
int writer_grow_volume(struct rpc_call *call, const Berth__V1__GrowVolumeRequest *request,
                       Berth__V1__Volume *reply, struct error *err)
{
    struct volume volume;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (volume_begin(call, request->name, &transaction, &volume, err) < 0 ||
        volume_check_size(request->size_bytes, volume.view->size_bytes, err) < 0 ||
        db_execute(transaction, "UPDATE volumes SET size_bytes = $2 WHERE id = $1",
                   DB_ARGS(DB_TEXT(volume.id), DB_INT(request->size_bytes)), err) < 0 ||
        db_commit(&transaction, err) < 0 || ask_writer(call, &volume, &grow_operation, err) < 0)
        return -1;
    *reply = *volume.view;
    reply->size_bytes = request->size_bytes;
    return 0;
}
