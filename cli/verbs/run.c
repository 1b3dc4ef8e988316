#include "berth/v1/api.pb-c.h"
#include "cli/output.h"
#include "cli/process/command.h"
#include "cli/process/disposal.h"
#include "cli/process/session.h"
#include "cli/process/signals.h"
#include "cli/verbs/create.h"
#include "cli/verbs/verbs.h"
#include "lib/sys/cleanup.h"
#include "lib/text/id.h"

/* A signal cuts the wait short, and the disposal's child then does the rest. */
static void dispose(struct disposal *disposal, struct api *api, const char *sandbox_id,
                    int signal_fd)
{
    while (signals_take(signal_fd))
        continue;
    api_limits(api)->cancel_fd = signal_fd;
    struct error err;
    if (disposal_finish(disposal, api, sandbox_id, &err) < 0)
        output_note("the sandbox %s%sis not yet deleted (%s); trying on in the background",
                    sandbox_id ? sandbox_id : "", sandbox_id ? " " : "", err.message);
}

static int run_in_new_sandbox(struct invocation *call, const struct api_request *create,
                              Berth__V1__Command *command, struct error *err)
{
    struct api *api = invocation_api(call, err);
    AUTO(drop_fd) int signal_fd = api ? signals_catch(err) : -1;
    struct disposal disposal;
    if (signal_fd < 0 || disposal_begin(&disposal, api, create, err) < 0)
        return -1;

    api_limits(api)->cancel_fd = signal_fd;
    json_auto_t *sandbox = api_send(api, create, err);
    int interruption = !sandbox && err->kind == ERROR_CANCELLED ? signals_take(signal_fd) : 0;
    if (interruption) {
        output_note("interrupted: deleting the sandbox (Ctrl-C again does that in the background)");
        dispose(&disposal, api, NULL, signal_fd);
        return SIGNAL_STATUS(interruption);
    }
    if (!sandbox) {
        if (api_may_have_acted(api))
            output_note("the sandbox may have been made; deleting it in the background");
        else
            disposal_dismiss(&disposal);
        return -1;
    }

    command->sandbox_id = (char *)json_string_value(json_object_get(sandbox, "id"));
    int status = session_run(call, command, signal_fd, err);
    dispose(&disposal, api, command->sandbox_id, signal_fd);
    return status;
}

static int run(struct invocation *call, struct error *err)
{
    Berth__V1__CreateSandboxRequest request = BERTH__V1__CREATE_SANDBOX_REQUEST__INIT;
    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    if (invocation_fill(call, create_flags, &request.base, err) < 0 ||
        command_from_invocation(call, &command, err) < 0)
        return -1;
    char key[ID_SIZE];
    id_generate(key);
    struct api_request create = {
        .route = "POST /sandboxes",
        .message = &request.base,
        .idempotency_key = key,
    };
    return run_in_new_sandbox(call, &create, &command, err);
}

const struct verb run_verb = {
    .name = "run",
    .arguments = "-- COMMAND [ARGUMENT...]",
    .summary = "Run a command in a new sandbox, and then delete it",
    .details =
        COMMAND_HELP "To leave a command running, use 'berth create' and 'berth exec --detach'.\n"
                     "\n"
                     "Examples:\n"
                     "  berth run -- python3 -c 'print(6 * 7)'\n"
                     "  berth run --memory 1G --allow example.com --tty -- bash\n",
    .flags = {create_flags, command_flags},
    .runs_command = true,
    .run = run,
};
