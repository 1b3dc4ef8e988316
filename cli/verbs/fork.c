#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/client/api.h"
#include "cli/verbs/verbs.h"

static const struct flag flags[] = {
    {"count", "N", "how many to make, up to 64 (default: 1)", .field = "count", .letter = 'n'},
    {0},
};

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__ForkSandboxRequest request = BERTH__V1__FORK_SANDBOX_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    if (invocation_fill(call, flags, &request.base, err) < 0)
        return -1;
    struct api *api = invocation_api(call, err);
    json_auto_t *reply =
        api ? api_call(api, "POST /sandboxes/{sandbox_id}:fork", &request.base, err) : NULL;
    if (!reply)
        return -1;
    const json_t *children = json_object_get(reply, "sandboxes");
    if (call->json)
        output_json(reply);
    for (size_t i = 0; !call->json && i < json_array_size(children); i++)
        output_line(json_string_value(json_object_get(json_array_get(children, i), "id")));
    return 0;
}

const struct verb fork_verb = {
    .name = "fork",
    .arguments = "ID",
    .summary = "Make running copies of a sandbox, and print their ids",
    .details = "Each has the parent's memory, processes and disk, and outlives it.\n",
    .flags = {flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
