#include "cli/policy_edit.h"

#include "cli/client/api.h"
#include "lib/json/protojson.h"
#include "lib/text/text.h"

const struct flag policy_edit_flags[] = {
    {"allow", "RULE", "what may be reached; may be repeated", .field = "allow"},
    {"deny", "RULE", "what may never be reached; may be repeated", .field = "deny"},
    {"secret", "NAME", "a secret that requests may get; may be repeated", .field = "secrets"},
    {"max-connections", "N", "the most open connections (0: no limit here)",
     .field = "max_connections"},
    {"bandwidth", "SIZE", "the most bytes a second each way, such as 10M",
     .field = "max_bytes_per_second"},
    {"add", NULL, "add to the lists, rather than replace them", .field = NULL},
    {"clear", NULL, "start from nothing", .field = NULL},
    {0},
};

bool policy_edit_wanted(const struct invocation *call)
{
    for (const struct flag *flag = policy_edit_flags; flag->name; flag++) {
        if (invocation_flag(call, flag->name))
            return true;
    }
    return false;
}

static bool was_given(const struct invocation *call, const char *flag, const char *value)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        if (text_equal(call->flags[i].flag->name, flag) && text_equal(call->flags[i].value, value))
            return true;
    }
    return false;
}

/* Cuts a list down to the items that outlast the flags. What they give is appended afterwards. */
static void keep_rest(const struct invocation *call, const char *flag, char **items, size_t *count)
{
    bool replaced = invocation_flag(call, flag) && !invocation_flag(call, "add");
    size_t kept = 0;
    for (size_t i = 0; !replaced && i < *count; i++) {
        bool lifted = text_equal(flag, "deny") && was_given(call, "allow", items[i]);
        if (!lifted && !was_given(call, flag, items[i]))
            items[kept++] = items[i];
    }
    *count = kept;
}

Berth__V1__Policy *policy_edit(struct invocation *call, json_t *current, struct error *err)
{
    Berth__V1__Policy *policy = arena_message(&call->arena, &berth__v1__policy__descriptor);
    if (!policy) {
        error_no_memory(err);
        return NULL;
    }
    if (current && !invocation_flag(call, "clear") &&
        protojson_decode(current, PROTOJSON_SKIP_UNKNOWN, &policy->base, &call->arena, err) < 0)
        return NULL;
    keep_rest(call, "allow", policy->allow, &policy->n_allow);
    keep_rest(call, "deny", policy->deny, &policy->n_deny);
    keep_rest(call, "secret", policy->secrets, &policy->n_secrets);
    return invocation_fill(call, policy_edit_flags, &policy->base, err) < 0 ? NULL : policy;
}

int policy_edit_ceiling(struct invocation *call, const char *route, const ProtobufCMessage *name,
                        Berth__V1__Policy **out, struct error *err)
{
    if (!policy_edit_wanted(call))
        return 0;
    struct api *api = invocation_api(call, err);
    json_auto_t *owner = api && route ? api_call(api, route, name, err) : NULL;
    if (!api || (route && !owner))
        return -1;
    *out = policy_edit(call, json_object_get(owner, "ceiling"), err);
    return *out ? 0 : -1;
}
