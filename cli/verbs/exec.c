#include <stdio.h>

#include "cli/client/api.h"
#include "cli/output.h"
#include "cli/process/command.h"
#include "cli/process/session.h"
#include "cli/process/signals.h"
#include "cli/process/terminal.h"
#include "cli/verbs/verbs.h"
#include "lib/sys/cleanup.h"

static const struct flag flags[] = {
    {"detach", NULL, "print its pid, and leave it running", .field = "detach", .letter = 'd'},
    {"env", "K=V", "a variable for it; may be repeated", .field = "env", .letter = 'e'},
    {0},
};

static int start_detached(struct invocation *call, Berth__V1__Command *command, struct error *err)
{
    if (command->terminal)
        terminal_size(&command->terminal->rows, &command->terminal->columns);
    struct api *api = invocation_api(call, err);
    json_auto_t *result =
        api ? api_call(api, "POST /sandboxes/{sandbox_id}/commands", &command->base, err) : NULL;
    if (!result)
        return -1;
    if (call->json)
        output_json(result);
    else
        printf("%lld\n", json_integer_value(json_object_get(result, "pid")));
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    command.sandbox_id = call->arguments[0];
    if (invocation_fill(call, flags, &command.base, err) < 0 ||
        command_from_invocation(call, &command, err) < 0)
        return -1;
    if (command.detach)
        return start_detached(call, &command, err);
    if (call->json)
        return error_set(err, ERROR_INVALID, "--json needs --detach: output is passed on as it is");
    AUTO(drop_fd) int signal_fd = signals_catch(err);
    return signal_fd < 0 ? -1 : session_run(call, &command, signal_fd, err);
}

const struct verb exec_verb = {
    .name = "exec",
    .arguments = "ID -- COMMAND [ARGUMENT...]",
    .summary = "Run a command in a sandbox",
    .details = COMMAND_HELP "A paused or suspended sandbox wakes by itself.\n"
                            "\n"
                            "Examples:\n"
                            "  berth exec $ID --cwd /srv -- make test\n"
                            "  PID=$(berth exec $ID --detach -- python3 -m http.server)\n",
    .flags = {flags, command_flags},
    .least_arguments = 1,
    .most_arguments = 1,
    .shows = true,
    .runs_command = true,
    .run = run,
};
