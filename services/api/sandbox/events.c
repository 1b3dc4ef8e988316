#include "services/api/sandbox/events.h"

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/waiter.h"
#include "services/api/tenancy/auth.h"

#define BATCH_MAX 256

enum progress {
    CAUGHT_UP,
    MORE_TO_SEND,
    SANDBOX_ENDED
};

/* Sends the next events after `*last`. The sandbox's row comes even when there is none. */
static int send_batch(struct rpc_call *call, char *sandbox_id, uint64_t *last, enum progress *out,
                      struct error *err)
{
    enum {
        IS_DELETED,
        SEQ,
        STATE,
        REASON,
        TIME
    };
    const struct api *api = rpc_call_context(call);
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT s.state = 'deleted', e.seq, e.state, e.reason, " DB_RFC3339(
                     "e.time") " FROM sandboxes s LEFT JOIN events e ON e.sandbox_id = s.id AND "
                               "e.seq > $3"
                               " WHERE s.id = $1 AND s.project_id = $2 ORDER BY e.seq LIMIT $4",
                 DB_ARGS(DB_TEXT(sandbox_id), DB_TEXT(auth_principal(call)->project_id),
                         DB_INT(*last), DB_INT(BATCH_MAX)),
                 &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return sandbox_not_found(sandbox_id, err);

    for (int row = 0; row < rows.count && !db_is_null(&rows, row, SEQ); row++) {
        Berth__V1__SandboxEvent event = BERTH__V1__SANDBOX_EVENT__INIT;
        event.id = db_text(&rows, row, SEQ);
        event.sandbox_id = sandbox_id;
        event.state = sandbox_state_named(db_text(&rows, row, STATE));
        event.reason = db_text(&rows, row, REASON);
        event.time = db_text(&rows, row, TIME);
        if (rpc_call_send(call, &event.base, err) < 0)
            return -1;
        *last = (uint64_t)db_int(&rows, row, SEQ);
    }
    if (rows.count == BATCH_MAX)
        *out = MORE_TO_SEND;
    else
        *out = db_bool(&rows, 0, IS_DELETED) ? SANDBOX_ENDED : CAUGHT_UP;
    return 0;
}

int events_watch(struct rpc_call *call, const Berth__V1__WatchSandboxRequest *request,
                 struct error *err)
{
    uint64_t last = 0;
    if (*request->last_event_id &&
        (quantity_parse_count(request->last_event_id, &last, err) < 0 || last > INT64_MAX))
        return error_set(err, ERROR_INVALID, "\"%.64s\" is not the id of a sandbox's event",
                         request->last_event_id);

    AUTO(waiter_end) struct waiter waiter = {.sandbox_id = request->sandbox_id};
    for (;;) {
        enum progress progress = CAUGHT_UP;
        if (send_batch(call, request->sandbox_id, &last, &progress, err) < 0)
            return -1;
        if (progress == MORE_TO_SEND)
            continue;
        if (progress == SANDBOX_ENDED || request->no_follow)
            return 0;
        if (waiter_wait(rpc_call_context(call), &waiter, call, CLOCK_NEVER, err) < 0)
            return -1;
    }
}
