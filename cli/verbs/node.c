#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static const struct column columns[] = {
    {"ID", .field = "id"},
    {"STATE", .field = "state"},
    {"READY", .field = "ready"},
    {"VMM", .field = "vmm"},
    {"EMULATED", .field = "emulated"},
    {"CPUS", .field = "cpus"},
    {"MEMORY", .field = "memory_capacity_bytes"},
    {"USED", .field = "memory_used_bytes"},
    {"SANDBOXES", .field = "sandboxes"},
    {"WARM", .field = "warm"},
    {"NOTE", .field = "progress"},
    {0},
};

static int run_ls(struct invocation *call, struct error *err)
{
    Berth__V1__Empty request = BERTH__V1__EMPTY__INIT;
    return action_list(call, "GET /nodes", &request.base, columns, err);
}

static int run_drain(struct invocation *call, struct error *err)
{
    Berth__V1__NodeRef request = BERTH__V1__NODE_REF__INIT;
    request.node_id = call->arguments[0];
    return action_show(call, "POST /nodes/{node_id}:drain", &request.base, err);
}

static int run_undrain(struct invocation *call, struct error *err)
{
    Berth__V1__NodeName request = BERTH__V1__NODE_NAME__INIT;
    return action_change_each(call, "POST /nodes/{node_id}:undrain", &request.base,
                              &request.node_id, err);
}

static int run_rm(struct invocation *call, struct error *err)
{
    Berth__V1__NodeName request = BERTH__V1__NODE_NAME__INIT;
    return action_change_each(call, "DELETE /nodes/{node_id}", &request.base, &request.node_id,
                              err);
}

static const struct verb drain = {
    .name = "drain",
    .arguments = "NODE",
    .summary = "Move every sandbox off a node, and give it no more work",
    .details = "Running sandboxes go on elsewhere if there is room, and the rest are suspended.\n",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run_drain,
};

static const struct verb undrain = {
    .name = "undrain",
    .arguments = "NODE...",
    .summary = "Let drained nodes take work again",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_undrain,
};

static const struct verb rm = {
    .name = "rm",
    .alias = "delete",
    .arguments = "NODE...",
    .summary = "Forget nodes that have stopped, and the disks that they had",
    .least_arguments = 1,
    .most_arguments = VERB_ANY_NUMBER,
    .run = run_rm,
};

static const struct verb ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List nodes, with their VMM and their load",
    .shows = true,
    .run = run_ls,
};

const struct verb node_verb = {
    .name = "node",
    .summary = "Manage the hosts that run sandboxes",
    .subverbs = (const struct verb *const[]){&ls, &drain, &undrain, &rm, NULL},
};
