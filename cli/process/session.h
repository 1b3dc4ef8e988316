#pragma once

#include "berth/v1/process.pb-c.h"
#include "cli/invocation.h"

/* Runs `command` as if it were this process: with its standard streams, its terminal, and the
 * signals that come on `signal_fd` (see signals.h). Returns the status to exit with, or -1. */
int session_run(struct invocation *call, Berth__V1__Command *command, int signal_fd,
                struct error *err);
