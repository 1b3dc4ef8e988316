#include "cli/process/command.h"

#include <string.h>

const struct flag command_flags[] = {
    {"tty", NULL, "run it on a terminal", .letter = 't'},
    {"interactive", NULL, "no effect: standard input is always passed on", .letter = 'i'},
    {"cwd", "DIR", "where it starts (default: the template's WORKDIR, or the home)", .field = "cwd",
     .letter = 'w'},
    {"user", "USER[:GROUP]", "who runs it (default: the sandbox's or template's, or root)",
     .field = "user", .letter = 'u'},
    {"timeout", "DURATION", "kill it after this long, such as 30s", .field = "timeout_ms"},
    {0},
};

int command_from_invocation(struct invocation *call, Berth__V1__Command *command, struct error *err)
{
    if (invocation_fill(call, command_flags, &command->base, err) < 0)
        return -1;

    command->argv = arena_alloc(&call->arena, call->command_count, sizeof(*command->argv));
    if (invocation_flag(call, "tty"))
        command->terminal = arena_message(&call->arena, &berth__v1__terminal_size__descriptor);
    if (call->arena.failed)
        return error_no_memory(err);
    command->n_argv = call->command_count;
    for (size_t i = 0; i < call->command_count; i++)
        command->argv[i] =
            (ProtobufCBinaryData){strlen(call->command[i]), (uint8_t *)call->command[i]};
    return 0;
}
