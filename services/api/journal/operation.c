#include "services/api/journal/operation.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/db/db.h"
#include "lib/fault/fault.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/presence.h"
#include "services/api/journal/timing.h"

int64_t operation_owner(const struct operation *operation)
{
    return presence_owner(operation->api->presence);
}

int operation_confirm(const struct operation *operation, struct error *err)
{
    return db_execute(operation->api->db, "SELECT own_operation($1, $2)",
                      DB_ARGS(DB_TEXT(operation->id), DB_INT(operation_owner(operation))), err);
}

int operation_lock(struct operation *operation, struct db **out_transaction, struct error *err)
{
    struct api *api = operation->api;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (db_begin(api->db, &transaction, err) < 0)
        return -1;
    int count = db_execute(
        transaction,
        "SELECT FROM operations WHERE id = $1 AND owner = $2 AND state = 'running' FOR UPDATE",
        DB_ARGS(DB_TEXT(operation->id), DB_INT(operation_owner(operation))), err);
    if (count < 0)
        return -1;
    if (count == 0)
        return error_set(err, ERROR_UNAVAILABLE, "another replica took over operation %s",
                         operation->id);
    *out_transaction = TAKE(transaction);
    return 0;
}

int operation_succeed(struct operation *operation, struct db **transaction,
                      ProtobufCMessage *result, struct error *err)
{
    if (operation->arena.failed)
        return error_no_memory(err);
    if (db_execute(
            *transaction, "SELECT finish_operation($1, $2, 0, '', $3)",
            DB_ARGS(DB_TEXT(operation->id), DB_INT(operation_owner(operation)), DB_MESSAGE(result)),
            err) < 0 ||
        operation_step(operation, "committing", err) < 0 || db_commit(transaction, err) < 0)
        return -1;
    operation->result = result;
    return operation_step(operation, "committed", err);
}

int operation_conclude(struct operation *operation, struct error *err)
{
    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0)
        return -1;
    return operation_succeed(operation, &transaction, NULL, err);
}

void operation_report(struct operation *operation, const char *format, ...)
{
    char progress[ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(progress, sizeof(progress), format, args);
    va_end(args);
    log_info("%s", progress);
    struct error err;
    if (db_execute(operation->api->db, "UPDATE operations SET progress = $2 WHERE id = $1",
                   DB_ARGS(DB_TEXT(operation->id), DB_TEXT(progress)), &err) < 0)
        log_warn("report the progress of operation %s: %s", operation->id, err.message);
}

int operation_step(const struct operation *operation, const char *step, struct error *err)
{
    timing_step(operation, step);
    char name[64];
    text_format(name, sizeof(name), "api.%s.%s", operation->kind->name, step);
    return fault_point(name, err);
}
