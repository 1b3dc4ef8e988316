#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__SandboxRef request = BERTH__V1__SANDBOX_REF__INIT;
    request.sandbox_id = call->arguments[0];
    return action_change(call, "POST /sandboxes/{sandbox_id}:suspend", &request.base, NULL, err);
}

const struct verb suspend_verb = {
    .name = "suspend",
    .arguments = "ID",
    .summary = "Move a sandbox to the object store, and free its node",
    .details = "Returns once its memory and disk are durable. 'berth wake', a command or a copy\n"
               "brings it back, with its processes.\n",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
