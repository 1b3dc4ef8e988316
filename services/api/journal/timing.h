#pragma once

#include <stdbool.h>
#include <stdint.h>

struct operation;

/* How long operations take, in all and from step to step, for /metrics. */

/* `began_us` is when it was asked for, on clock_now_us()'s clock. */
void timing_begin(struct operation *operation, int64_t began_us);
void timing_step(const struct operation *operation, const char *step);
void timing_end(const struct operation *operation, bool succeeded);
