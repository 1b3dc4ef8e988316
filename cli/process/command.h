#pragma once

#include "berth/v1/process.pb-c.h"
#include "cli/invocation.h"

/* The flags that `run` and `exec` share. */
extern const struct flag command_flags[];

/* The part of their --help that they share. */
#define COMMAND_HELP                                                                               \
    "Standard input, output and error, signals and the exit status are passed on.\n"               \
    "The status is 128+N after signal N, 127 for a missing program, and 125 if\n"                  \
    "Berth itself fails. Three quick presses of Ctrl-C kill the command.\n"

/* Fills `command`, but for its sandbox, input and terminal size, from those flags and the command
 * line. */
int command_from_invocation(struct invocation *call, Berth__V1__Command *command,
                            struct error *err);
