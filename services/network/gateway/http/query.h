#pragma once

#include <stddef.h>

#include "lib/arena/arena.h"

/* Copies a request's target with `name=value` as its last parameter, and no other of that name.
 * Both are already escaped. Returns NULL for want of memory. */
char *query_set(const char *target, const char *name, const void *value, size_t value_size,
                struct arena *arena);
