#include <string.h>

#include "berth/v1/process.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"
#include "lib/json/protojson.h"

static const struct flag flags[] = {
    {"signal", "SIGNAL", "send this, such as TERM or 2, and do not wait", .field = "signal",
     .letter = 's'},
    {0},
};

static int run(struct invocation *call, struct error *err)
{
    /* Without its signal, this is also what :kill takes. */
    Berth__V1__SignalRequest request = BERTH__V1__SIGNAL_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    const char *pid = call->arguments[1];
    if (protojson_set_field(&request.base, "pid", pid, strlen(pid), &call->arena, err) < 0)
        return -1;
    const char *route = invocation_flag(call, "signal")
                            ? "POST /sandboxes/{sandbox_id}/processes/{pid}:signal"
                            : "POST /sandboxes/{sandbox_id}/processes/{pid}:kill";
    return action_change(call, route, &request.base, NULL, err);
}

const struct verb kill_verb = {
    .name = "kill",
    .arguments = "ID PROCESS",
    .summary = "Kill a command and all that it started, or send it a signal",
    .details = "PROCESS is a pid from 'berth exec --detach' or 'berth ps'.\n",
    .flags = {flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run,
};
