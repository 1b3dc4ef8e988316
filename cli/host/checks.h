#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/error/error.h"

/* What `berth up` needs of its host. */

struct check {
    const char *name;
    /* Fills `err` with what is missing. It changes nothing on the host. */
    int (*run)(struct error *err);
    const char *remedy;
    /* Berth runs without it, though not well. */
    bool optional;
};

extern const struct check checks[];
extern const size_t check_count;
