#include "services/api/journal/ledger.h"

#include "lib/db/db.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/presence.h"
#include "services/api/journal/waiter.h"
#include "services/api/tenancy/auth.h"

static int hold_sandbox(struct operation *operation, struct db *transaction, struct error *err)
{
    const char *project_id = LEDGER_OR_NULL(operation->project_id);
    int count = db_execute(
        transaction,
        "UPDATE sandboxes SET operation_id = $3"
        " WHERE id = $1 AND live_project_id = coalesce($2, project_id) AND operation_id IS NULL",
        DB_ARGS(DB_TEXT(operation->sandbox_id), DB_TEXT(project_id), DB_TEXT(operation->id)), err);
    if (count != 0)
        return count < 0 ? -1 : 0;

    count = db_execute(
        transaction,
        "SELECT FROM sandboxes WHERE id = $1 AND live_project_id = coalesce($2, project_id)",
        DB_ARGS(DB_TEXT(operation->sandbox_id), DB_TEXT(project_id)), err);
    if (count < 0)
        return -1;
    if (count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no sandbox \"%s\"", operation->sandbox_id);
    return error_set(err, ERROR_CONFLICT, "sandbox %s is busy with another operation",
                     operation->sandbox_id);
}

static int try_to_enter(struct operation *operation, struct error *err)
{
    if (operation->kind->enter)
        return operation->kind->enter(operation, operation->admission, err);
    AUTO(db_rollback) struct db *transaction = NULL;
    if (db_begin(operation->api->db, &transaction, err) < 0 ||
        db_execute(transaction, "SELECT journal_operation($1, $2, $3, $4, $5, $6, $7, $8)",
                   DB_ARGS(LEDGER_ARGS(operation)), err) < 0)
        return -1;
    if (operation->kind->admit) {
        if (operation->kind->admit(operation, operation->admission, transaction, err) < 0)
            return -1;
    } else if (*operation->sandbox_id && hold_sandbox(operation, transaction, err) < 0) {
        return -1;
    }
    return db_commit(&transaction, err);
}

int ledger_enter(struct operation *operation, struct rpc_call *call, int64_t deadline_ms,
                 struct error *err)
{
    AUTO(waiter_end) struct waiter waiter = {.sandbox_id = operation->sandbox_id};
    while (try_to_enter(operation, err) < 0) {
        struct error waiting;
        if (err->kind != ERROR_CONFLICT || clock_now_ms() >= deadline_ms ||
            waiter_wait(operation->api, &waiter, call, deadline_ms, &waiting) < 0)
            return -1;
    }
    return 0;
}

int ledger_fail(struct operation *operation, const struct error *cause, struct error *err)
{
    return db_execute(operation->api->db, "SELECT finish_operation($1, $2, $3, $4, NULL)",
                      DB_ARGS(DB_TEXT(operation->id), DB_INT(operation_owner(operation)),
                              DB_INT(cause->kind), DB_TEXT(cause->message)),
                      err);
}

int ledger_restart(struct operation *operation, struct error *err)
{
    operation->attempts_left--;
    return db_execute(operation->api->db,
                      "WITH counted AS (UPDATE operations SET attempts_left = attempts_left - 1"
                      " WHERE id = $1) SELECT sweep_operation($1)",
                      DB_ARGS(DB_TEXT(operation->id)), err);
}

int ledger_read_outcome(struct operation *operation, struct error *outcome, struct error *err)
{
    struct db_rows rows;
    if (db_query(operation->api->db,
                 "SELECT state = 'running', sandbox_id, error_code, error_message, result"
                 " FROM operations WHERE id = $1",
                 DB_ARGS(DB_TEXT(operation->id)), &operation->arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no operation \"%s\"", operation->id);
    TEXT_COPY(operation->sandbox_id, db_text(&rows, 0, 1));
    if (db_bool(&rows, 0, 0))
        return 0;

    error_set(outcome, error_kind_from_code((int)db_int(&rows, 0, 2)), "%s", db_text(&rows, 0, 3));
    if (operation->kind->result_type)
        operation->result = db_message(&rows, 0, 4, operation->kind->result_type);
    return 1;
}

int ledger_adopt(struct operation *operation, struct error *err)
{
    struct db_rows rows;
    if (db_query(operation->api->db,
                 "UPDATE operations SET owner = $2 WHERE id = $1 AND state = 'running'"
                 " AND (owner = $2 OR pg_try_advisory_xact_lock_shared(owner))"
                 " RETURNING project_id, sandbox_id, cause, request, attempts_left",
                 DB_ARGS(DB_TEXT(operation->id), DB_INT(operation_owner(operation))),
                 &operation->arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_CONFLICT, "operation %s needs no help", operation->id);

    TEXT_COPY(operation->project_id, db_text(&rows, 0, 0));
    TEXT_COPY(operation->sandbox_id, db_text(&rows, 0, 1));
    operation->cause = db_text(&rows, 0, 2);
    operation->request = db_message(&rows, 0, 3, operation->kind->request_type);
    operation->attempts_left = operation->request ? (int)db_int(&rows, 0, 4) : 0;
    return 0;
}

static void show_result(const struct db_rows *rows, int column, Berth__V1__Operation *out)
{
    if (text_equal(out->kind, "checkpoint")) {
        out->result_case = BERTH__V1__OPERATION__RESULT_CHECKPOINT;
        out->checkpoint = db_message(rows, 0, column, &berth__v1__checkpoint__descriptor);
    } else if (text_equal(out->kind, "fork")) {
        out->result_case = BERTH__V1__OPERATION__RESULT_FORK;
        out->fork = db_message(rows, 0, column, &berth__v1__fork_sandbox_response__descriptor);
    } else if (text_equal(out->kind, "policy")) {
        out->result_case = BERTH__V1__OPERATION__RESULT_POLICY;
        out->policy = db_message(rows, 0, column, &berth__v1__policy__descriptor);
    } else {
        out->result_case = BERTH__V1__OPERATION__RESULT_SANDBOX;
        out->sandbox = db_message(rows, 0, column, &berth__v1__sandbox__descriptor);
    }
}

int ledger_get(struct rpc_call *call, const Berth__V1__OperationRef *request,
               Berth__V1__Operation *reply, struct error *err)
{
    enum {
        KIND,
        SANDBOX_ID,
        DONE,
        PROGRESS,
        ERROR_CODE,
        ERROR_MESSAGE,
        RESULT,
        CREATED_AT
    };
    const struct api *api = rpc_call_context(call);
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT kind, sandbox_id, state <> 'running', progress, error_code, error_message,"
                 " result, " DB_RFC3339("created_at") " FROM operations"
                                                      " WHERE id = $1 AND project_id = $2",
                 DB_ARGS(DB_TEXT(request->operation_id), DB_TEXT(auth_principal(call)->project_id)),
                 rpc_call_arena(call), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no operation \"%.64s\"",
                         request->operation_id);

    reply->id = request->operation_id;
    reply->kind = db_text(&rows, 0, KIND);
    reply->sandbox_id = db_text(&rows, 0, SANDBOX_ID);
    reply->done = db_bool(&rows, 0, DONE);
    reply->progress = db_text(&rows, 0, PROGRESS);
    reply->created_at = db_text(&rows, 0, CREATED_AT);
    enum error_kind failure = error_kind_from_code((int)db_int(&rows, 0, ERROR_CODE));
    if (!reply->done) {
        reply->state = BERTH__V1__OPERATION__STATE__STATE_RUNNING;
    } else if (failure == ERROR_NONE) {
        reply->state = BERTH__V1__OPERATION__STATE__STATE_SUCCEEDED;
        show_result(&rows, RESULT, reply);
    } else {
        reply->state = BERTH__V1__OPERATION__STATE__STATE_FAILED;
        reply->error = arena_message(rows.arena, &berth__v1__error__descriptor);
        if (!reply->error)
            return error_no_memory(err);
        reply->error->code = (char *)error_kind_name(failure);
        reply->error->message = db_text(&rows, 0, ERROR_MESSAGE);
    }
    return 0;
}
