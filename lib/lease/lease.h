#pragma once

#include <stdint.h>

#include "lib/error/error.h"

struct redis;

/* A lease says which replica does a job. It saves work but guards nothing: Redis may forget it, so
 * the job must stay correct when two replicas do it at once. */

/* Takes or renews the lease. Returns 1 if `holder` now has it, or 0 if another does. */
int lease_acquire(struct redis *redis, const char *name, const char *holder, int64_t duration_ms,
                  struct error *err);

/* Gives the lease up, if `holder` has it. Failing that, it lapses. */
void lease_release(struct redis *redis, const char *name, const char *holder);
