#pragma once

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* What drivers ask of the host. Whatever it lacks is ERROR_UNSUPPORTED. */

/* Checks that the CPU offers hardware virtualisation. */
int probe_cpu(struct error *err);

/* Returns what a program prints for an option such as -version, or NULL. `value` may be NULL. */
char *probe_ask(char *program, char *option, char *value, struct arena *arena, struct error *err);
