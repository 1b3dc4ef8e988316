#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

struct api;

/* A thread that does one background job again and again. */
struct worker;

/* A failure is logged, once for as long as it stays the same. */
typedef int (*worker_job)(struct api *api, struct error *err);

/* Runs `job` at once, and then `interval_ms` after each run. Borrows `name`. */
int worker_start(struct api *api, const char *name, worker_job job, int64_t interval_ms,
                 struct worker **out, struct error *err);

/* Has the job run again without waiting. Accepts NULL. */
void worker_nudge(struct worker *worker);

/* The same, after a delay. */
void worker_nudge_in(struct worker *worker, int64_t delay_ms);

/* Asks the worker to end, and returns false if it is still in its job at the deadline. After true,
 * it may still be nudged until it is freed. Accepts NULL. */
bool worker_stop(struct worker *worker, int64_t deadline_ms);

/* For a worker that has stopped. Accepts NULL. */
void worker_free(struct worker *worker);
