#include "services/api/build/record.h"

#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "services/api/api.h"
#include "services/api/journal/waiter.h"
#include "services/api/tenancy/auth.h"

#define LOG_BATCH_MAX 64

// clang-format off
#define SELECT_BUILDS \
    "SELECT id, seq, template, version, state = 'running', upload = 'awaited', error_code," \
    " error_message, " DB_RFC3339("created_at") " FROM builds b JOIN operations USING (id)"
enum {
    ID, SEQ, TEMPLATE, VERSION, IS_RUNNING, AWAITS_UPLOAD, ERROR_CODE, ERROR_MESSAGE, CREATED_AT,
};
// clang-format on

static int read_build(const struct db_rows *rows, int row, Berth__V1__Build *out, struct error *err)
{
    berth__v1__build__init(out);
    out->id = db_text(rows, row, ID);
    out->template_ = db_text(rows, row, TEMPLATE);
    out->version = db_text(rows, row, VERSION);
    out->created_at = db_text(rows, row, CREATED_AT);
    enum error_kind failure = error_kind_from_code((int)db_int(rows, row, ERROR_CODE));
    if (db_bool(rows, row, IS_RUNNING)) {
        out->state = BUILD_RUNNING;
        out->awaits_upload = db_bool(rows, row, AWAITS_UPLOAD);
        return 0;
    }
    if (failure == ERROR_NONE) {
        out->state = BERTH__V1__BUILD__STATE__STATE_SUCCEEDED;
        return 0;
    }
    out->state = failure == ERROR_CANCELLED ? BERTH__V1__BUILD__STATE__STATE_CANCELLED
                                            : BERTH__V1__BUILD__STATE__STATE_FAILED;
    out->error = arena_message(rows->arena, &berth__v1__error__descriptor);
    if (!out->error)
        return error_no_memory(err);
    out->error->code = (char *)error_kind_name(failure);
    out->error->message = db_text(rows, row, ERROR_MESSAGE);
    return 0;
}

int record_find(struct rpc_call *call, const char *id, struct arena *arena, Berth__V1__Build *out,
                struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct db_rows rows;
    if (db_query(api->db, SELECT_BUILDS " WHERE id = $1 AND b.project_id = $2",
                 DB_ARGS(DB_TEXT(id), DB_TEXT(auth_principal(call)->project_id)), arena, &rows,
                 err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no build \"%.64s\"", id);
    return read_build(&rows, 0, out, err);
}

int record_stop(struct db *db, const char *id, const struct error *cause, struct error *err)
{
    return db_execute(
        db, "UPDATE builds SET stop_code = $2, stop_cause = $3 WHERE id = $1 AND stop_code = 0",
        DB_ARGS(DB_TEXT(id), DB_INT(cause->kind), DB_TEXT(cause->message)), err);
}

int record_get(struct rpc_call *call, const Berth__V1__BuildRef *request, Berth__V1__Build *reply,
               struct error *err)
{
    return record_find(call, request->build_id, rpc_call_arena(call), reply, err);
}

int record_list(struct rpc_call *call, const Berth__V1__ListBuildsRequest *request,
                Berth__V1__ListBuildsResponse *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_page page;
    struct db_rows rows;
    if (db_page_begin_numbered(request->page_size, request->page_token, &page, err) < 0 ||
        db_query(api->db,
                 SELECT_BUILDS " WHERE b.project_id = $1 AND seq > $2 ORDER BY seq LIMIT $3",
                 DB_ARGS(DB_TEXT(auth_principal(call)->project_id), DB_INT(page.after_number),
                         DB_INT(page.limit)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, SEQ);
    reply->builds = arena_messages(arena, &berth__v1__build__descriptor, rows.count);
    if (!reply->builds)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++) {
        if (read_build(&rows, row, reply->builds[reply->n_builds++], err) < 0)
            return -1;
    }
    return 0;
}

/* Sends the next of the log after `*last`, and returns how many pieces that was. */
static int send_log(struct rpc_call *call, const char *id, uint64_t *last, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT seq, data FROM build_logs WHERE build_id = $1 AND seq > $2"
                 " ORDER BY seq LIMIT $3",
                 DB_ARGS(DB_TEXT(id), DB_INT(*last), DB_INT(LOG_BATCH_MAX)), &arena, &rows,
                 err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        Berth__V1__BuildEvent event = BERTH__V1__BUILD_EVENT__INIT;
        event.id = db_text(&rows, row, 0);
        event.event_case = BERTH__V1__BUILD_EVENT__EVENT_OUTPUT;
        event.output = db_bytes(&rows, row, 1);
        if (rpc_call_send(call, &event.base, err) < 0)
            return -1;
        *last = (uint64_t)db_int(&rows, row, 0);
    }
    return rows.count;
}

int record_watch(struct rpc_call *call, const Berth__V1__WatchBuildRequest *request,
                 struct error *err)
{
    uint64_t last = 0;
    if (*request->last_event_id &&
        (quantity_parse_count(request->last_event_id, &last, err) < 0 || last > INT64_MAX))
        return error_set(err, ERROR_INVALID, "\"%.64s\" is not the id of a build's event",
                         request->last_event_id);

    AUTO(waiter_end) struct waiter waiter = {.sandbox_id = request->build_id};
    for (;;) {
        /* The state is read first, so that the log of a build that has ended is whole. */
        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__Build build;
        if (record_find(call, request->build_id, &arena, &build, err) < 0)
            return -1;
        int count = send_log(call, build.id, &last, err);
        if (count < 0)
            return -1;
        if (count == LOG_BATCH_MAX)
            continue;
        if (build.state != BUILD_RUNNING) {
            Berth__V1__BuildEvent event = BERTH__V1__BUILD_EVENT__INIT;
            event.event_case = BERTH__V1__BUILD_EVENT__EVENT_END;
            event.end = &build;
            return rpc_call_send(call, &event.base, err);
        }
        if (waiter_wait(rpc_call_context(call), &waiter, call, CLOCK_NEVER, err) < 0)
            return -1;
    }
}

int record_cancel(struct rpc_call *call, const Berth__V1__BuildRef *request,
                  Berth__V1__Build *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    const struct error cause = {.kind = ERROR_CANCELLED, .message = "the build was cancelled"};
    if (record_get(call, request, reply, err) < 0 ||
        record_stop(api->db, reply->id, &cause, err) < 0)
        return -1;
    AUTO(waiter_end) struct waiter waiter = {.sandbox_id = request->build_id};
    while (reply->state == BUILD_RUNNING) {
        if (waiter_wait(api, &waiter, call, CLOCK_NEVER, err) < 0 ||
            record_get(call, request, reply, err) < 0)
            return -1;
    }
    return 0;
}
