#include <inttypes.h>

#include "berth/v1/process.pb-c.h"
#include "cli/client/events.h"
#include "cli/mcp/excerpt.h"
#include "cli/mcp/tool.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/text/id.h"

#define TIMEOUT_DEFAULT_SECONDS 120
#define TIMEOUT_MAX_SECONDS 86400
#define KILL_TIMEOUT_MS 30000
#define PROCESS "/sandboxes/{sandbox_id}/processes/{pid}"

struct run {
    struct event_stream stream;
    Berth__V1__ProcessRef process;
    bool background;
    struct excerpt output, errors;
    uint64_t lost_bytes;
    bool rewound;
    Berth__V1__Exit exit;
};

static void drop_run(struct run *run)
{
    excerpt_free(&run->output);
    excerpt_free(&run->errors);
}

static int on_event(void *context, json_t *json, struct error *err)
{
    struct run *run = context;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__ProcessEvent event = BERTH__V1__PROCESS_EVENT__INIT;
    if (protojson_decode(json, PROTOJSON_SKIP_UNKNOWN, &event.base, &arena, err) < 0)
        return error_wrap(err, "the API sent a malformed event");
    switch (event.event_case) {
    case BERTH__V1__PROCESS_EVENT__EVENT_START:
        run->process.pid = event.start->pid;
        run->stream.request =
            (struct api_request){.route = "GET " PROCESS "/events", .message = &run->process.base};
        return run->background;
    case BERTH__V1__PROCESS_EVENT__EVENT_STDOUT:
        excerpt_add(&run->output, event.stdout.data, event.stdout.len);
        return 0;
    case BERTH__V1__PROCESS_EVENT__EVENT_STDERR:
        excerpt_add(&run->errors, event.stderr.data, event.stderr.len);
        return 0;
    case BERTH__V1__PROCESS_EVENT__EVENT_GAP:
        run->lost_bytes += event.gap->lost_bytes;
        run->rewound |= event.gap->rewound;
        return 0;
    case BERTH__V1__PROCESS_EVENT__EVENT_EXIT:
        run->exit = *event.exit;
        return 1;
    default:
        return 0;
    }
}

static void write_stream(const char *title, const struct excerpt *excerpt, struct buffer *out)
{
    if (excerpt->total == 0)
        return;
    buffer_printf(out, "%s%s:\n", out->size && out->data[out->size - 1] == '\n' ? "" : "\n", title);
    excerpt_write(excerpt, out);
}

static void report(const struct run *run, uint64_t seconds, struct buffer *out)
{
    if (run->background) {
        buffer_printf(out, "started, with the pid %u", run->process.pid);
        return;
    }
    buffer_printf(out, "exit code %d", run->exit.code);
    if (run->exit.timed_out)
        buffer_printf(out, " (killed after its timeout of %" PRIu64 " seconds)", seconds);
    else if (run->exit.out_of_memory)
        buffer_append_text(out, " (killed: the sandbox ran out of memory)");
    if (run->lost_bytes > 0)
        buffer_printf(out, "\n[%" PRIu64 " bytes of output were overwritten before they were read]",
                      run->lost_bytes);
    if (run->rewound)
        buffer_append_text(out, "\n[the sandbox went back to a checkpoint, so output may repeat]");
    write_stream("stdout", &run->output, out);
    write_stream("stderr", &run->errors, out);
}

static void kill_process(struct api *api, const Berth__V1__ProcessRef *process)
{
    struct error ignored;
    *api_limits(api) = (struct api_limits){.timeout_ms = KILL_TIMEOUT_MS, .cancel_fd = -1};
    json_decref(api_call(api, "POST " PROCESS ":kill", &process->base, &ignored));
}

static int run_command(struct tool_call *call, struct error *err)
{
    AUTO(drop_run)
    struct run run = {.process = BERTH__V1__PROCESS_REF__INIT,
                      .background = json_is_true(json_object_get(call->arguments, "background")),
                      .output.limit = call->workspace->output_limit,
                      .errors.limit = call->workspace->output_limit};
    uint64_t seconds =
        tool_number(call, "timeout_seconds", run.background ? 0 : TIMEOUT_DEFAULT_SECONDS);
    if (seconds > TIMEOUT_MAX_SECONDS)
        return error_set(err, ERROR_INVALID, "timeout_seconds may be at most %d",
                         TIMEOUT_MAX_SECONDS);

    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    command.sandbox_id = run.process.sandbox_id = tool_text(call, "sandbox_id");
    command.shell = tool_bytes(call, "command");
    command.cwd = tool_bytes(call, "cwd");
    command.timeout_ms = seconds * 1000;
    char key[ID_SIZE];
    id_generate(key);
    run.stream = (struct event_stream){.request = {.route = "POST /sandboxes/{sandbox_id}/commands",
                                                   .message = &command.base,
                                                   .idempotency_key = key},
                                       .on_event = on_event,
                                       .context = &run};
    if (events_follow(call->api, &run.stream, err) < 0) {
        if (err->kind == ERROR_CANCELLED && run.process.pid)
            kill_process(call->api, &run.process);
        return -1;
    }
    report(&run, seconds, &call->text);
    return 0;
}

const struct tool run_tool = {
    .name = "run_command",
    .description = "Runs a bash command line in a sandbox, and returns its exit code and output. "
                   "Each call is a new shell with no input. Of long output only the start and the "
                   "end are returned: to see more, send it to a file.",
    .parameters =
        {
            TOOL_SANDBOX_ID,
            {"command", JSON_STRING, .description = "The command line."},
            {"cwd", JSON_STRING, "The folder to run it in.", true},
            {"timeout_seconds", JSON_INTEGER,
             "Kills it after this long; 0 means never. Default 120, or 0 in the background.", true},
            {"background", JSON_TRUE,
             "Returns its pid at once, as for a server. Send its output to a file.", true},
        },
    .run = run_command,
};
