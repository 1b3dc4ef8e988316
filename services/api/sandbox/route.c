#include "services/api/sandbox/route.h"

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/journal/waiter.h"
#include "services/api/sandbox/activity.h"
#include "services/api/sandbox/sandbox.h"
#include "services/api/sandbox/wake.h"
#include "services/api/tenancy/auth.h"

#define RETRY_PAUSE_MS 20
#define RETRY_FOR_MS 30000
/* A try that lasted this long had reached the guest, so the time allowed for retries starts anew.
 */
#define SETTLED_MS 2000

enum next_step {
    GO,
    WAIT,
    WAKE
};

static int look(struct route *route, enum next_step *out, struct error *err)
{
    enum {
        STATE,
        REASON,
        MACHINE_ID,
        NODE_ID,
        GENERATION,
        IS_HELD,
        STAYS_IN_PLACE,
        MANUAL_WAKE
    };
    const struct api *api = rpc_call_context(route->call);
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(
            api->db,
            "SELECT s.state, reason, machine_id, node_id, generation, o.id IS NOT NULL,"
            " o.kind IN ('checkpoint', 'rolling', 'fork', 'policy', 'mend',"
            " 'flush', 'grow', 'image'),"
            " manual_wake AND NOT interrupted AND move_tries = 0"
            " FROM sandboxes s LEFT JOIN operations o ON o.id = s.operation_id"
            " WHERE s.id = $1 AND live_project_id = $2",
            DB_ARGS(DB_TEXT(route->sandbox_id), DB_TEXT(auth_principal(route->call)->project_id)),
            &arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return sandbox_not_found(route->sandbox_id, err);

    route->machine = machine_named(db_text(&rows, 0, MACHINE_ID), db_text(&rows, 0, NODE_ID));
    route->generation = (uint64_t)db_int(&rows, 0, GENERATION);
    Berth__V1__Sandbox__State state = sandbox_state_named(db_text(&rows, 0, STATE));
    bool running = state == SANDBOX_RUNNING;
    if (db_bool(&rows, 0, IS_HELD))
        *out = running && db_bool(&rows, 0, STAYS_IN_PLACE) && !route->undisturbed ? GO : WAIT;
    else if (state == SANDBOX_FAILED)
        return error_set(err, ERROR_PRECONDITION,
                         "sandbox %s has failed (%s); `berth wake %s` starts it again",
                         route->sandbox_id, db_text(&rows, 0, REASON), route->sandbox_id);
    else if (route->observing && !running)
        return error_set(err, ERROR_PRECONDITION, "sandbox %s is %s, and this call wakes none",
                         route->sandbox_id, db_text(&rows, 0, STATE));
    else if (running)
        *out = GO;
    else if (!route->passive && db_bool(&rows, 0, MANUAL_WAKE))
        return error_set(err, ERROR_PRECONDITION,
                         "sandbox %s is %s, and no call wakes it; `berth wake %s` does",
                         route->sandbox_id, sandbox_state_name(state), route->sandbox_id);
    else
        *out = route->passive ? WAIT : WAKE;
    return 0;
}

int route_find(struct route *route, struct error *err)
{
    struct api *api = rpc_call_context(route->call);
    if (!id_is_valid(route->sandbox_id) || !auth_reaches(route->call, route->sandbox_id))
        return sandbox_not_found(route->sandbox_id, err);
    if (!route->visit && !route->observing &&
        activity_enter(api->activity, auth_principal(route->call)->project_id, route->sandbox_id,
                       &route->visit, err) < 0)
        return -1;

    const struct journal_order wake = {
        .kind = &wake_operation, .sandbox_id = route->sandbox_id, .cause = "by a call"};
    AUTO(waiter_end) struct waiter waiter = {.sandbox_id = route->sandbox_id};
    for (;;) {
        enum next_step step = WAIT;
        if (look(route, &step, err) < 0)
            return -1;
        if (step == GO)
            break;
        route->give_up_at_ms = 0;
        if ((step == WAKE ? journal_run(api, &wake, err)
                          : waiter_wait(api, &waiter, route->call, CLOCK_NEVER, err)) < 0)
            return -1;
    }
    route->tried_at_ms = clock_now_ms();
    return 0;
}

bool route_retry(struct route *route, bool repeatable, struct error *err)
{
    bool not_running = err->kind == ERROR_CONFLICT;
    if (!not_running && !(repeatable && err->kind == ERROR_UNAVAILABLE))
        return false;

    int64_t now = clock_now_ms();
    if (!route->give_up_at_ms || now - route->tried_at_ms > SETTLED_MS)
        route->give_up_at_ms = now + RETRY_FOR_MS;
    if (now >= route->give_up_at_ms || rpc_call_cancelled(route->call)) {
        error_set(err, ERROR_UNAVAILABLE, "sandbox %s does not answer: %s", route->sandbox_id,
                  err->message);
        return false;
    }
    clock_sleep_ms(RETRY_PAUSE_MS);
    return true;
}

void route_close(struct route *route)
{
    activity_leave(&route->visit);
}
