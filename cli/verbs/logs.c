#include <string.h>

#include "berth/v1/process.pb-c.h"
#include "cli/client/events.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "cli/process/printer.h"
#include "cli/verbs/verbs.h"
#include "lib/json/protojson.h"

static const struct flag flags[] = {
    {"follow", NULL, "go on until the command ends", .letter = 'f'},
    {0},
};

static int print_json(void *context, json_t *event, struct error *err)
{
    output_json_line(event);
    return json_object_get(event, "exit") != NULL;
}

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__AttachRequest request = BERTH__V1__ATTACH_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    request.no_follow = !invocation_flag(call, "follow");
    const char *pid = call->arguments[1];
    if (protojson_set_field(&request.base, "pid", pid, strlen(pid), &call->arena, err) < 0)
        return -1;

    struct printer printer = {0};
    struct event_stream stream = {
        .request = {.route = "GET /sandboxes/{sandbox_id}/processes/{pid}/events",
                    .message = &request.base},
        .on_event = call->json ? print_json : printer_print,
        .context = &printer,
        .may_end = request.no_follow,
    };
    struct api *api = invocation_api(call, err);
    return api ? events_follow(api, &stream, err) : -1;
}

const struct verb logs_verb = {
    .name = "logs",
    .arguments = "ID PROCESS",
    .summary = "Print a command's output",
    .details =
        "PROCESS is a pid from 'berth exec --detach' or 'berth ps'. Its output and errors go\n"
        "to ours. With --json, each event is a line.\n",
    .flags = {flags},
    .least_arguments = 2,
    .most_arguments = 2,
    .shows = true,
    .run = run,
};
