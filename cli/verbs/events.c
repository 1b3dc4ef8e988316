#include "cli/client/events.h"

#include <stdio.h>

#include "berth/v1/api.pb-c.h"
#include "cli/invocation.h"
#include "cli/output.h"
#include "cli/verbs/verbs.h"
#include "lib/json/member.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"

static const struct flag flags[] = {
    {"follow", NULL, "go on until the sandbox is deleted", .letter = 'f'},
    {0},
};

static int gather(void *events, json_t *event, struct error *err)
{
    return json_array_append(events, event) < 0 ? error_no_memory(err) : 0;
}

static int print(void *context, json_t *event, struct error *err)
{
    const struct invocation *call = context;
    const char *state = json_text(event, "state");
    if (call->json) {
        output_json_line(event);
    } else {
        AUTO(buffer_free) struct buffer line = {0};
        buffer_printf(&line, "%s  %-9s  %s", json_text(event, "time"), state,
                      json_text(event, "reason"));
        output_line(line.data);
        (void)fflush(stdout);
    }
    return text_equal(state, "deleted");
}

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__WatchSandboxRequest request = BERTH__V1__WATCH_SANDBOX_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    request.no_follow = !invocation_flag(call, "follow");
    bool as_array = call->json && request.no_follow;
    json_auto_t *events = json_array();
    struct event_stream stream = {
        .request = {.route = "GET /sandboxes/{sandbox_id}/events", .message = &request.base},
        .on_event = as_array ? gather : print,
        .context = as_array ? (void *)events : call,
        .may_end = request.no_follow,
    };
    struct api *api = invocation_api(call, err);
    if (!api || events_follow(api, &stream, err) < 0)
        return -1;
    if (as_array)
        output_json(events);
    return 0;
}

const struct verb events_verb = {
    .name = "events",
    .arguments = "ID",
    .summary = "Print each change of a sandbox's state, with its cause",
    .details = "With --json and --follow, each event is a line.\n",
    .flags = {flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
