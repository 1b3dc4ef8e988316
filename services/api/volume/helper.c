#include "services/api/volume/helper.h"

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/node/base.h"
#include "services/api/node/command.h"
#include "services/api/tenancy/auth.h"
#include "services/api/volume/drive_capture.h"
#include "services/api/volume/volume.h"

#define TEMPLATE "base"
#define MOUNT_PATH "/mnt"
#define SHELL_TIMEOUT_MS 300000

int helper_run(const struct helper_task *task, struct error *err)
{
    const char *volume = arena_printf(rpc_call_arena(task->call), "%s/%s",
                                      auth_principal(task->call)->project_id, task->name);
    if (!volume)
        return error_no_memory(err);
    const struct journal_order order = {
        .kind = &helper_operation, .admission = task, .volume = volume, .call = task->call};
    return journal_run(rpc_call_context(task->call), &order, err);
}

int helper_shell(const struct helper_task *task, const struct machine *machine, const char *line,
                 const char *purpose, struct error *err)
{
    Berth__V1__Command command = command_line(machine, line);
    command.timeout_ms = SHELL_TIMEOUT_MS;
    command.idempotency_key = (char *)purpose;
    Berth__V1__CommandResult *result;
    if (command_run(rpc_call_context(task->call), machine, &command, rpc_call_arena(task->call),
                    &result, err) < 0)
        return error_wrap(err, "%s the volume", purpose);
    if (result->exit_code == 0)
        return 0;
    const ProtobufCBinaryData *output = &result->stderr;
    return error_set(err, ERROR_INTERNAL, "%s the volume: status %d: %.*s", purpose,
                     result->exit_code, (int)text_utf8_prefix(output->data, output->len),
                     output->len ? (const char *)output->data : "");
}

static int admit_helper(struct operation *operation, const void *admission, struct db *transaction,
                        struct error *err)
{
    const struct helper_task *task = admission;
    if (task->mode != HELPER_WRITES)
        return 0;
    struct volume volume;
    if (volume_lock(transaction, auth_principal(task->call)->project_id, task->name,
                    &operation->arena, &volume, err) < 0)
        return -1;
    if (volume_check_free(&volume, "write to", false, err) < 0) {
        if (volume.held)
            err->kind = ERROR_CONFLICT; /* which makes the journal wait for its turn */
        return -1;
    }
    return db_execute(transaction, "UPDATE volumes SET operation_id = $2 WHERE id = $1",
                      DB_ARGS(DB_TEXT(volume.id), DB_TEXT(operation->id)), err);
}

static int plan_drive(const struct helper_task *task, struct drive_plan *out, struct error *err)
{
    *out = (struct drive_plan){.volume_id = task->volume_id,
                               .size_bytes = task->size_bytes,
                               .contents_id = "",
                               .captured_id = ""};
    if (task->mode == HELPER_FORMATS)
        return 0;
    struct volume volume;
    if (volume_find(task->call, task->name, &volume, err) < 0)
        return -1;
    out->volume_id = volume.id;
    out->size_bytes = volume.view->size_bytes;
    out->contents_id = volume.contents_id;
    out->read_only = task->mode == HELPER_READS;
    out->path = MOUNT_PATH;
    out->file_root = true;
    return 0;
}

static int launch(struct operation *operation, const struct helper_task *task, struct machine *out,
                  struct error *err)
{
    Berth__V1__BasePlan *base;
    const struct base_choice choice = {.template = TEMPLATE};
    if (base_plan(operation->api, &choice, &operation->arena, &base, err) < 0)
        return -1;
    char base_id[ID_SIZE];
    TEXT_COPY(base_id, base->source->snapshot_id);
    if (!*base_id && base_ensure(operation, &choice, base_id, err) < 0)
        return -1;

    struct machine_plan plan = {
        .sandbox_id = operation->id, /* so that its memory counts, as a sandbox's does */
        .snapshot_id = base_id,
        .shape = *base->source->shape,
        .drives.count = 1,
    };
    if (plan_drive(task, &plan.drives.items[0], err) < 0)
        return -1;
    return machine_launch(operation, &plan, out, err);
}

static int keep_formatted(struct operation *operation, const struct helper_task *task,
                          const char *machine_id, struct db *transaction, struct error *err)
{
    struct db_rows rows;
    if (db_query(transaction, "SELECT max(contents_id) FROM drives WHERE machine_id = $1",
                 DB_ARGS(DB_TEXT(machine_id)), &operation->arena, &rows, err) < 0)
        return -1;
    return task->keep(task, transaction, db_text(&rows, 0, 0), err);
}

/* The machine is never placed, so it is doomed when the operation ends. */
static int run_helper(struct operation *operation, struct error *err)
{
    const struct helper_task *task = operation->admission;
    const char *project_id = auth_principal(task->call)->project_id;
    struct machine machine;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (launch(operation, task, &machine, err) < 0 || task->work(task, &machine, err) < 0 ||
        operation_step(operation, "worked", err) < 0 ||
        /* The sync of a capture reports nothing that went wrong. */
        (task->mode == HELPER_WRITES &&
         helper_shell(task, &machine, "sync -f " MOUNT_PATH, "sync", err) < 0) ||
        (task->mode != HELPER_READS &&
         drives_save(operation, project_id, &machine, false, err) < 0) ||
        operation_lock(operation, &transaction, err) < 0 ||
        (task->keep && keep_formatted(operation, task, machine.id, transaction, err) < 0))
        return -1;
    return operation_succeed(operation, &transaction, NULL, err);
}

const struct operation_kind helper_operation = {
    .name = "helper",
    .request_type = &berth__v1__empty__descriptor,
    .admit = admit_helper,
    .run = run_helper,
};
