#include "services/api/node/command.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"

#define CHECK_PAUSE_MS 250
#define CHECK_TIMEOUT_MS 60000
#define GUEST_GRACE_MS 60000
#define OUTPUT_WAIT_MS 10000
#define TAIL_SIZE 512

int command_stub(const struct api *api, const struct machine *machine, struct rpc_stub *out,
                 struct error *err)
{
    return machine_stub(api, machine, &berth__v1__process_service__descriptor, out, err);
}

Berth__V1__Command command_line(const struct machine *machine, const char *line)
{
    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    command.sandbox_id = (char *)machine->id;
    command.shell = (ProtobufCBinaryData){strlen(line), (uint8_t *)line};
    return command;
}

/* The guest keeps the command's timeout, but is not relied on to. */
int command_run(const struct api *api, const struct machine *machine,
                const Berth__V1__Command *command, struct arena *arena,
                Berth__V1__CommandResult **out, struct error *err)
{
    const struct rpc_options options = {.timeout_ms =
                                            (int64_t)command->timeout_ms + GUEST_GRACE_MS};
    struct rpc_stub stub;
    if (command_stub(api, machine, &stub, err) < 0)
        return -1;
    return rpc_unary(stub, "Run", &command->base, &options, arena, out, err);
}

/* Adds to `tail`, which keeps the last of what it is given, as text. */
static void keep_tail(char tail[TAIL_SIZE], ProtobufCBinaryData output)
{
    size_t added = MIN(output.len, TAIL_SIZE - 1), had = strlen(tail);
    size_t kept = MIN(had, TAIL_SIZE - 1 - added);
    memmove(tail, tail + had - kept, kept);
    for (size_t i = 0; i < added; i++) {
        uint8_t byte = output.data[output.len - added + i];
        tail[kept + i] = (char)(byte ? byte : '?');
    }
    tail[kept + added] = '\0';
}

static void read_tail(struct rpc_stub stub, const Berth__V1__ProcessRef *process,
                      char tail[TAIL_SIZE])
{
    Berth__V1__AttachRequest request = BERTH__V1__ATTACH_REQUEST__INIT;
    request.sandbox_id = process->sandbox_id;
    request.pid = process->pid;
    request.no_follow = true;
    struct error ignored; /* the exit status is reported all the same */
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    if (rpc_stream_request(stub, "Attach", &request.base,
                           &(struct rpc_options){.timeout_ms = OUTPUT_WAIT_MS}, &stream,
                           &ignored) < 0)
        return;
    for (Berth__V1__ProcessEvent *event; rpc_stream_receive(stream, &event, &ignored) > 0;) {
        if (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_STDOUT)
            keep_tail(tail, event->stdout);
        if (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_STDERR)
            keep_tail(tail, event->stderr);
    }
}

/* One that ends well may have left a daemon behind. */
static int check_started(const struct api *api, const struct machine *machine,
                         const Berth__V1__ProcessRef *ref, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Process *process;
    struct rpc_stub stub;
    if (command_stub(api, machine, &stub, err) < 0 ||
        api_call(stub, "GetProcess", &ref->base, &arena, &process, err) < 0)
        return -1;
    if (!process->exit || process->exit->code == 0)
        return 0;
    char tail[TAIL_SIZE] = "";
    read_tail(stub, ref, tail);
    text_make_utf8(tail);
    return error_set(err, ERROR_INVALID, "the start command ended with status %d; last output: %s",
                     process->exit->code, text_trim(tail));
}

/* Returns 1 if the check succeeds, or 0 while there is time for another. */
static int check_ready(const struct api *api, const struct machine *machine,
                       const Berth__V1__Template *template, int64_t deadline_ms, struct error *err)
{
    if (!*template->ready_command)
        return 1;
    AUTO(arena_free) struct arena arena = {0};
    Berth__V1__Command check = command_line(machine, template->ready_command);
    check.timeout_ms = CHECK_TIMEOUT_MS;
    Berth__V1__CommandResult *result;
    if (command_run(api, machine, &check, &arena, &result, err) < 0)
        return -1;
    if (result->exit_code == 0 || clock_now_ms() < deadline_ms)
        return result->exit_code == 0;
    char tail[TAIL_SIZE] = "";
    keep_tail(tail, result->stdout);
    keep_tail(tail, result->stderr);
    text_make_utf8(tail);
    return error_set(err, ERROR_DEADLINE,
                     "the readiness check still ends with status %d after %" PRIu64
                     " s; last output: %s",
                     result->exit_code, template->ready_timeout_seconds, text_trim(tail));
}

int command_start_template(const struct api *api, const struct machine *machine,
                           const Berth__V1__Template *template, struct patience patience,
                           struct error *err)
{
    Berth__V1__ProcessRef started = BERTH__V1__PROCESS_REF__INIT;
    started.sandbox_id = (char *)machine->id;
    if (*template->start_command) {
        AUTO(arena_free) struct arena arena = {0};
        Berth__V1__Command start = command_line(machine, template->start_command);
        start.detach = true;
        Berth__V1__CommandResult *result;
        if (command_run(api, machine, &start, &arena, &result, err) < 0)
            return error_wrap(err, "the start command");
        started.pid = result->pid;
    } else if (!*template->ready_command) {
        return 0;
    }

    int64_t deadline_ms = clock_now_ms() + (int64_t) template->ready_timeout_seconds * 1000;
    for (int ready = 0; !ready;) {
        clock_sleep_ms(CHECK_PAUSE_MS);
        ready = check_ready(api, machine, template, deadline_ms, err);
        if (ready < 0 || (started.pid && check_started(api, machine, &started, err) < 0) ||
            (patience.check && patience.check(patience.context, err) < 0))
            return -1;
    }
    return 0;
}
