#pragma once

#include "berth/v1/process.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* This process's standard input, passed on to a command. */

/* Puts what can be read without waiting in `command`, and sets `open_stdin` unless that was all of
 * it. So short or absent input needs no call of its own. */
int input_take_ready(Berth__V1__Command *command, struct arena *arena, struct error *err);

/* Sends the rest to the command, which now has this pid, and then ends its input. Also returns 0
 * once the command takes no more, or `stop_fd` is readable. */
int input_forward(const Berth__V1__Command *command, uint32_t pid, int stop_fd, struct error *err);
