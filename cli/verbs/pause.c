#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__SandboxRef request = BERTH__V1__SANDBOX_REF__INIT;
    request.sandbox_id = call->arguments[0];
    return action_change(call, "POST /sandboxes/{sandbox_id}:pause", &request.base, NULL, err);
}

const struct verb pause_verb = {
    .name = "pause",
    .arguments = "ID",
    .summary = "Stop a sandbox's vCPUs, keeping its memory on the node",
    .details = "'berth wake', a command or a copy makes it run again.\n",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
