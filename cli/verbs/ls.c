#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"

static const struct flag flags[] = {
    {"state", "STATE", "only those that are running, paused, suspended or failed",
     .field = "state"},
    {"label", "K=V", "only those with this label; may be repeated", .field = "label"},
    {0},
};

static const struct column columns[] = {
    {"ID", .field = "id"},
    {"STATE", .field = "state"},
    {"TEMPLATE", .field = "template"},
    {"CPUS", .field = "cpus"},
    {"MEMORY", .field = "memory_bytes"},
    {"DISK", .field = "disk_bytes"},
    {"CREATED", .field = "created_at"},
    {"LABELS", .field = "labels"},
    {0},
};

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__ListSandboxesRequest request = BERTH__V1__LIST_SANDBOXES_REQUEST__INIT;
    return action_list(call, "GET /sandboxes", &request.base, columns, err);
}

const struct verb ls_verb = {
    .name = "ls",
    .alias = "list",
    .summary = "List sandboxes",
    .flags = {flags},
    .shows = true,
    .run = run,
};
