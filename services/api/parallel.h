#pragma once

#include <stddef.h>

#include "lib/error/error.h"

typedef int (*parallel_task)(void *context, size_t index, struct error *err);

/* Runs `task` for each index below `count`, up to `width` at a time, and waits for all of them. A
 * failure does not stop the others; the first is returned. */
int parallel_run(size_t count, size_t width, parallel_task task, void *context, struct error *err);
