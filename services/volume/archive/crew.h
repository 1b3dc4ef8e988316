#pragma once

#include <stddef.h>

#include "lib/error/error.h"
#include "services/volume/archive/codec.h"
#include "services/volume/cancel.h"

/* The threads that move chunks. All calls share them, a step at a time in rotation, so memory does
 * not grow with the number of calls and a large snapshot does not hold up a small one. */
struct crew;

int crew_start(size_t size, struct crew **out, struct error *err);

/* Accepts NULL. No job may be running. */
void crew_stop(struct crew *crew);

/* Does one unit of a job, at the same time as other steps of it. Returns 1, or 0 if there was
 * nothing left to do, or -1. `codec` is the thread's own, and `cancel` also fires when another step
 * has failed. */
typedef int (*crew_step)(void *context, struct codec *codec, const struct cancel *cancel,
                         struct error *err);

/* Runs steps until none is left or one fails, and returns once all have ended. */
int crew_run(struct crew *crew, crew_step step, void *context, const struct cancel *cancel,
             struct error *err);
