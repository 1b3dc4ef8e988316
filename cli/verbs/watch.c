#include <stdio.h>
#include <string.h>

#include "berth/v1/file.pb-c.h"
#include "cli/client/events.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "cli/verbs/verbs.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"

static const struct flag flags[] = {
    {"recursive", NULL, "watch the folders below it too", "recursive", .letter = 'r'},
    {"user", "USER", "watch with this user's permissions and home", "user", .letter = 'u'},
    {0},
};

static int print(void *context, json_t *event, struct error *err)
{
    const struct invocation *call = context;
    json_t *change = json_object_get(event, "change");
    if (!change) {
        output_note("watching %s", call->arguments[1]);
    } else if (call->json) {
        output_json_line(change);
    } else {
        AUTO(buffer_free) struct buffer line = {0};
        const char *type = json_string_value(json_object_get(change, "type"));
        buffer_printf(&line, "%-10s  ", type ? type : "");
        output_format("name", json_object_get(change, "name"), &line);
        output_line(line.data);
        (void)fflush(stdout);
    }
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__WatchFilesRequest request = BERTH__V1__WATCH_FILES_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    request.path = (ProtobufCBinaryData){strlen(call->arguments[1]), (uint8_t *)call->arguments[1]};
    struct event_stream stream = {
        .request = {.route = "GET /sandboxes/{sandbox_id}/files:watch", .message = &request.base},
        .on_event = print,
        .context = call,
    };
    if (invocation_fill(call, flags, &request.base, err) < 0)
        return -1;
    struct api *api = invocation_api(call, err);
    return api ? events_follow(api, &stream, err) : -1;
}

const struct verb watch_verb = {
    .name = "watch",
    .arguments = "ID FOLDER",
    .summary = "Print each change in a sandbox's folder, until interrupted",
    .details = "With --json, each change is a line.\n",
    .flags = {flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run,
};
