#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static const struct column columns[] = {
    {"ID", .field = "id"},
    {"SANDBOX", .field = "sandbox_id"},
    {"ROLLING", .field = "rolling"},
    {"STORED", .field = "stored_bytes"},
    {"CREATED", .field = "created_at"},
    {0},
};

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__ListCheckpointsRequest request = BERTH__V1__LIST_CHECKPOINTS_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    return action_list(call, "GET /checkpoints", &request.base, columns, err);
}

static int run_rm(struct invocation *call, struct error *err)
{
    Berth__V1__CheckpointRef request = BERTH__V1__CHECKPOINT_REF__INIT;
    return action_change_each(call, "DELETE /checkpoints/{checkpoint_id}", &request.base,
                              &request.checkpoint_id, err);
}

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__SandboxRef request = BERTH__V1__SANDBOX_REF__INIT;
    request.sandbox_id = call->arguments[0];
    return action_change(call, "POST /sandboxes/{sandbox_id}:checkpoint", &request.base, "id", err);
}

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .arguments = "[ID]",
    .summary = "List the checkpoints of a sandbox, or of the whole project",
    .most_arguments = 1,
    .shows = true,
    .run = run_ls,
};

static const struct verb rm = {
    .name = "rm",
    .alias = "delete",
    .arguments = "CHECKPOINT...",
    .summary = "Delete checkpoints",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_rm,
};

const struct verb checkpoint_verb = {
    .name = "checkpoint",
    .arguments = "ID",
    .summary = "Store a sandbox's memory and disk, and print the checkpoint's id",
    .details =
        "The sandbox runs on. 'berth rollback' and 'berth create --from' use a checkpoint.\n",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
    .subverbs = (const struct verb *const[]){&ls, &rm, NULL},
};
