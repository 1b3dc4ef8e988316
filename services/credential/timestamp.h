#pragma once

#include <stdint.h>

#include "lib/error/error.h"
#include "lib/sys/clock.h"

/* Rewrites any RFC 3339 time from 1970 to 2200 as clock_format() would, so that times compare as
 * text. An error names `field`. */
int timestamp_normalise(const char *text, const char *field, char out[CLOCK_TEXT_SIZE],
                        struct error *err);
