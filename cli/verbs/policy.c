#include "berth/v1/api.pb-c.h"
#include "cli/action.h"
#include "cli/client/api.h"
#include "cli/client/route.h"
#include "cli/policy_edit.h"
#include "cli/verbs/verbs.h"
#include "lib/json/protojson.h"

#define READ_ROUTE "GET /sandboxes/{sandbox_id}/policy"

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__SandboxRef ref = BERTH__V1__SANDBOX_REF__INIT;
    ref.sandbox_id = call->arguments[0];
    if (!policy_edit_wanted(call))
        return action_show(call, READ_ROUTE, &ref.base, err);

    struct api *api = invocation_api(call, err);
    json_auto_t *current = api ? api_call(api, READ_ROUTE, &ref.base, err) : NULL;
    const Berth__V1__Policy *policy = current ? policy_edit(call, current, err) : NULL;
    if (!policy)
        return -1;
    /* The request has a policy's fields, beside the sandbox's id. */
    Berth__V1__SetPolicyRequest request = BERTH__V1__SET_POLICY_REQUEST__INIT;
    request.sandbox_id = ref.sandbox_id;
    json_auto_t *fields = route_fields(&policy->base);
    if (!fields)
        return error_no_memory(err);
    if (protojson_decode(fields, PROTOJSON_REFUSE_UNKNOWN, &request.base, &call->arena, err) < 0)
        return -1;
    return action_show(call, "PUT /sandboxes/{sandbox_id}/policy", &request.base, err);
}

const struct verb policy_verb = {
    .name = "policy",
    .arguments = "ID",
    .summary = "Show or change where a sandbox may connect",
    .details =
        POLICY_EDIT_HELP "\n"
                         "Rules:\n"
                         "  example.com   *.example.com   example.com:22   10.1.0.0/16:5432\n"
                         "  'GET https://api.example.com/v1/*'   '*' (the public internet)\n",
    .flags = {action_no_flags, policy_edit_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
