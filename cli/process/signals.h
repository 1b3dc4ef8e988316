#pragma once

#include "lib/error/error.h"

/* The shell's exit status for a command that a signal ended. */
#define SIGNAL_STATUS(signal) (128 + (signal))

/* Stops the signals that a command should get from acting on this process, for good, and returns a
 * descriptor that is readable while one is waiting. Also ignores SIGPIPE. Call it before starting
 * threads. */
int signals_catch(struct error *err);

/* Takes the next waiting signal, or returns 0. */
int signals_take(int fd);

/* Adds SIGWINCH to those caught. */
void signals_catch_resize(int fd);
