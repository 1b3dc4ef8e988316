#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

/* How long work learns that nobody wants it any more. Zero is never cancelled. */
struct cancel {
    bool (*requested)(const void *subject); /* safe from any thread */
    const void *subject;
};

/* How often a wait looks for cancellation. */
#define CANCEL_POLL_MS 100

static inline bool cancel_requested(const struct cancel *cancel)
{
    return cancel->requested && cancel->requested(cancel->subject);
}

static inline int cancel_check(const struct cancel *cancel, struct error *err)
{
    return cancel_requested(cancel) ? error_set(err, ERROR_CANCELLED, "the call was cancelled") : 0;
}
