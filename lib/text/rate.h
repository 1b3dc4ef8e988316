#pragma once

#include <stdint.h>

#include "lib/error/error.h"

/* A burst of `count`, refilled evenly over the period. */
struct rate {
    uint64_t count;
    uint64_t period_ms;
};

/* Reads "10/s", "600/min", "1000/h", "5000/day" or "5/10s". */
int rate_parse(const char *text, struct rate *out, struct error *err);
