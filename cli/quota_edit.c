#include "cli/quota_edit.h"

#include <string.h>
#include <strings.h>

#include "cli/client/api.h"
#include "lib/json/protojson.h"

const struct flag quota_edit_flags[] = {
    {"max-sandboxes", "N", "quota of sandboxes, in any state", .field = "sandboxes"},
    {"max-running", "N", "quota of running sandboxes", .field = "running"},
    {"max-cpus", "N", "quota of running sandboxes' vCPUs", .field = "cpus"},
    {"max-memory", "SIZE", "quota of running sandboxes' memory", .field = "memory_bytes"},
    {"max-storage", "SIZE", "quota of disks, volumes and checkpoints", .field = "storage_bytes"},
    {"rate", "RATE", "limit on API calls, such as 100/s", .field = "call_rate"},
    {"create-rate", "RATE", "limit on new sandboxes, such as 600/m", .field = "create_rate"},
    {0},
};

int quota_edit(struct invocation *call, const char *route, const ProtobufCMessage *name,
               Berth__V1__Quota **out, struct error *err)
{
    const struct flag *flag = quota_edit_flags;
    while (flag->name && !invocation_flag(call, flag->name))
        flag++;
    if (!flag->name)
        return 0;

    struct api *api = invocation_api(call, err);
    json_auto_t *owner = api && route ? api_call(api, route, name, err) : NULL;
    if (!api || (route && !owner))
        return -1;
    Berth__V1__Quota *quota = arena_message(&call->arena, &berth__v1__quota__descriptor);
    if (!quota)
        return error_no_memory(err);

    json_t *kept = json_object_get(owner, "quota");
    for (; flag->name; flag++) {
        const char *value = invocation_flag(call, flag->name);
        if (!value)
            continue;
        (void)json_object_del(kept, flag->field);
        if (strcasecmp(value, "none") != 0 &&
            protojson_set_field(&quota->base, flag->field, value, strlen(value), &call->arena,
                                err) < 0)
            return error_wrap(err, "--%s", flag->name);
    }
    *out = quota;
    return kept ? protojson_decode(kept, PROTOJSON_SKIP_UNKNOWN, &quota->base, &call->arena, err)
                : 0;
}
