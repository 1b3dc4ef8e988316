#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/error/error.h"

/* A program's log. The program appends to the file itself, so its output does not depend on the
 * supervisor being alive. */

/* The message that comes before the output of each run. */
#define LOGFILE_NEW_RUN "starting the program"

/* Once the log passes 8 MiB, moves its end to PATH.1 and empties it. */
int logfile_trim(const char *path, struct error *err);

/* Finds the line that best tells what went wrong in the last run that said anything. */
bool logfile_last_complaint(const char *path, char *out, size_t size);
