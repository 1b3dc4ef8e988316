#include <stdio.h>

#include "berth/v1/process.pb-c.h"
#include "cli/action.h"
#include "cli/client/api.h"
#include "cli/verbs/verbs.h"
#include "lib/text/buffer.h"

static const struct flag flags[] = {
    {"history", NULL, "add a sample for each 5 seconds of the last hour", .field = "history"},
    {0},
};

static void format_cpu(json_t *sample, struct buffer *out)
{
    buffer_printf(out, "%.1f%%", json_number_value(json_object_get(sample, "cpu_percent")));
}

static const struct column columns[] = {
    {"TIME", .field = "taken_at"},
    {"CPUS", .field = "cpus"},
    {"BUSY", .format = format_cpu},
    {"MEMORY", .field = "memory_bytes"},
    {"USED", .field = "memory_used_bytes"},
    {"CACHE", .field = "memory_cache_bytes"},
    {"DISK", .field = "disk_bytes"},
    {"USED", .field = "disk_used_bytes"},
    {0},
};

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__GetMetricsRequest request = BERTH__V1__GET_METRICS_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    if (invocation_fill(call, flags, &request.base, err) < 0)
        return -1;
    struct api *api = invocation_api(call, err);
    json_auto_t *reply =
        api ? api_call(api, "GET /sandboxes/{sandbox_id}/metrics", &request.base, err) : NULL;
    if (!reply)
        return -1;
    json_t *samples = json_object_get(reply, "samples");
    if (call->json)
        output_json(samples);
    else
        output_table(samples, columns);
    return 0;
}

const struct verb metrics_verb = {
    .name = "metrics",
    .arguments = "ID",
    .summary = "Show a running sandbox's use of CPU, memory and disk",
    .flags = {flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
