#pragma once

#include <stdint.h>

#include "keeper/children.h"

/* Stops the VMMs of a node whose lease has ended, and continues them once it is renewed. The vm
 * service pauses them earlier, but it may be the very thing that has died. Starts as zero. */
struct deadman {
    int64_t due_ms; /* when to call deadman_check() at the latest */
    bool tripped;
};

void deadman_check(struct deadman *deadman, const struct children *children);
