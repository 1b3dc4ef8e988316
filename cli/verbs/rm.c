#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__SandboxRef request = BERTH__V1__SANDBOX_REF__INIT;
    return action_change_each(call, "DELETE /sandboxes/{sandbox_id}", &request.base,
                              &request.sandbox_id, err);
}

const struct verb rm_verb = {
    .name = "rm",
    .alias = "delete",
    .arguments = "ID...",
    .summary = "Delete sandboxes",
    .details = "Checkpoints that were taken by hand stay, until 'berth checkpoint rm'.\n",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run,
};
