#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static const struct flag flags[] = {
    {"idle", "DURATION", "suspend it when idle so long", .field = "idle_seconds"},
    {"lifetime", "DURATION", "delete it this long from now", .field = "lifetime_seconds"},
    {"checkpoint-every", "DURATION", "take rolling checkpoints, every 1m to 6h",
     .field = "checkpoint_seconds"},
    {"keep", "N", "keep this many rolling checkpoints", .field = "keep_checkpoints"},
    {0},
};

static int run(struct invocation *call, struct error *err)
{
    if (call->flag_count == (invocation_flag(call, "json") != NULL))
        return error_set(err, ERROR_INVALID, "nothing to set; see 'berth set --help'");
    Berth__V1__UpdateSandboxRequest request = BERTH__V1__UPDATE_SANDBOX_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    return action_change(call, "PATCH /sandboxes/{sandbox_id}", &request.base, NULL, err);
}

const struct verb set_verb = {
    .name = "set",
    .arguments = "ID",
    .summary = "Change a sandbox's timers",
    .details = "A duration of 0 turns a timer off. The others stay as they are.\n",
    .flags = {flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
