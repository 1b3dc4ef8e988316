#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static const struct flag flags[] = {
    {"boot", NULL, "boot from its disk, without its processes", .field = "boot"},
    {0},
};

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__RollbackSandboxRequest request = BERTH__V1__ROLLBACK_SANDBOX_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    request.checkpoint_id = call->arguments[1];
    return action_change(call, "POST /sandboxes/{sandbox_id}:rollback", &request.base, NULL, err);
}

const struct verb rollback_verb = {
    .name = "rollback",
    .arguments = "ID CHECKPOINT",
    .summary = "Put a sandbox's memory and disk back to a checkpoint",
    .details = "What it did since is lost. Its policy stays as it is now, and so do its volumes.\n"
               "A sandbox that writes to a volume needs --boot.\n",
    .flags = {flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run,
};
