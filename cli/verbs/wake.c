#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/client/api.h"
#include "cli/verbs/verbs.h"
#include "lib/text/text.h"

static const struct flag flags[] = {
    {"boot", NULL, "boot from its disk: files stay, and processes are lost", .field = "boot"},
    {0},
};

static bool has_failed(struct api *api, char *sandbox_id)
{
    Berth__V1__SandboxRef ref = BERTH__V1__SANDBOX_REF__INIT;
    ref.sandbox_id = sandbox_id;
    struct error ignored;
    json_auto_t *sandbox = api_call(api, "GET /sandboxes/{sandbox_id}", &ref.base, &ignored);
    const char *state = json_string_value(json_object_get(sandbox, "state"));
    return state && text_equal(state, "failed");
}

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__WakeSandboxRequest request = BERTH__V1__WAKE_SANDBOX_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    struct api *api = invocation_api(call, err);
    if (!api || invocation_fill(call, flags, &request.base, err) < 0)
        return -1;
    bool loses_work = has_failed(api, request.sandbox_id) || request.boot;
    json_auto_t *sandbox = api_call(api, "POST /sandboxes/{sandbox_id}:wake", &request.base, err);
    if (!sandbox)
        return -1;
    /* It does not come back as it was, and the reason says from what. */
    const char *reason = json_string_value(json_object_get(sandbox, "reason"));
    if (loses_work && reason)
        output_note("%s", reason);
    if (call->json)
        output_json(sandbox);
    return 0;
}

const struct verb wake_verb = {
    .name = "wake",
    .alias = "resume",
    .arguments = "ID",
    .summary = "Make a paused, suspended or failed sandbox run",
    .details = "A failed one comes back from its last checkpoint, or without one boots from its\n"
               "disk, and says which.\n",
    .flags = {flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
