#pragma once

#include <stddef.h>
#include <stdint.h>

#include "services/network/gateway/io/loop.h"

/* A token bucket that all of a sandbox's connections share, for one direction. */
struct meter {
    struct task task;
    uint64_t bytes_per_second; /* zero means no limit; may be changed at any time */
    uint64_t millibytes;
    int64_t refilled_ms;
    struct list waiters;
};

void meter_start(struct meter *meter, struct loop *loop);

/* How many of `wanted` bytes may pass now. If none, `waiter` is woken when some may. A NULL meter
 * sets no limit. */
size_t meter_allow(struct meter *meter, size_t wanted, struct waiter *waiter);

/* Counts bytes that meter_allow() has just allowed. */
void meter_spend(struct meter *meter, size_t size);
