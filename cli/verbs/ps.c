#include "berth/v1/process.pb-c.h"
#include "cli/action.h"
#include "cli/verbs/verbs.h"
#include "lib/text/buffer.h"

#define COMMAND_WIDTH 120

static void format_exit(json_t *process, struct buffer *out)
{
    json_t *exit = json_object_get(process, "exit");
    output_format("code", json_object_get(exit, "code"), out);
    if (json_is_true(json_object_get(exit, "timed_out")))
        buffer_append_text(out, " (timed out)");
    else if (json_is_true(json_object_get(exit, "out_of_memory")))
        buffer_append_text(out, " (out of memory)");
}

static void format_command(json_t *process, struct buffer *out)
{
    json_t *argv = json_object_get(process, "argv");
    for (size_t i = 0; i < json_array_size(argv); i++) {
        json_t *word = json_array_get(argv, i);
        buffer_append_text(out, i ? " " : "");
        if (json_is_string(word) && json_string_length(word) == 0)
            buffer_append_text(out, "''");
        else
            output_format("argv", word, out);
    }
    if (out->size > COMMAND_WIDTH) {
        out->size = COMMAND_WIDTH;
        buffer_append_text(out, "...");
    }
}

static const struct column columns[] = {
    {"PID", .field = "pid"},
    {"STATE", .field = "state"},
    {"EXIT", .format = format_exit},
    {"USER", .field = "user"},
    {"STARTED", .field = "started_at"},
    {"COMMAND", .format = format_command},
    {0},
};

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__ListProcessesRequest request = BERTH__V1__LIST_PROCESSES_REQUEST__INIT;
    request.sandbox_id = call->arguments[0];
    return action_list(call, "GET /sandboxes/{sandbox_id}/processes", &request.base, columns, err);
}

const struct verb ps_verb = {
    .name = "ps",
    .arguments = "ID",
    .summary = "List a sandbox's commands, running and ended",
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .run = run,
};
