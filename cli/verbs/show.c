#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__SandboxRef request = BERTH__V1__SANDBOX_REF__INIT;
    request.sandbox_id = call->arguments[0];
    return action_show(call, "GET /sandboxes/{sandbox_id}", &request.base, err);
}

const struct verb show_verb = {
    .name = "show",
    .arguments = "ID",
    .summary = "Describe a sandbox",
    .alias = "inspect",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
