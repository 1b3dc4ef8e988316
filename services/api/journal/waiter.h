#pragma once

#include <stdint.h>

#include "lib/error/error.h"

struct api;
struct rpc_call;

/* Lets a thread sleep until a sandbox changes state or its operation ends, on any replica. */
struct waiters;

int waiters_new(struct waiters **out, struct error *err);

/* A worker's job: passes PostgreSQL's notifications on, until the service stops. */
int waiters_listen(struct api *api, struct error *err);

/* Accepts NULL. */
void waiters_free(struct waiters *waiters);

/* One thread waiting for one sandbox:
 *
 *   AUTO(waiter_end) struct waiter waiter = {.sandbox_id = id};
 *   do { read; } while (not yet && waiter_wait(api, &waiter, call, deadline, err) == 0);
 *
 * The first wait only registers the waiter and returns at once, so a caller that finds what it
 * wants on its first read pays nothing. */
struct waiter {
    const char *sandbox_id;
    struct waiters *waiters;
    struct waiter *next;
    int event_fd;
};

/* Returns 0 when the sandbox may have changed. Fails with ERROR_DEADLINE at the deadline, and with
 * ERROR_CANCELLED if `call`, which may be NULL, is cancelled. */
int waiter_wait(struct api *api, struct waiter *waiter, struct rpc_call *call, int64_t deadline_ms,
                struct error *err);

void waiter_end(struct waiter *waiter);
