#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"
#include "services/api/node/machine.h"

struct rpc_call;

/* The way from a user's call to a sandbox's VM. While it is open, the sandbox is not idle.
 *
 *   AUTO(route_close) struct route route = {.call = call, .sandbox_id = id};
 */
struct route {
    struct rpc_call *call;
    const char *sandbox_id;
    /* Wait for someone else to wake the sandbox. */
    bool passive;
    /* Wait out checkpoints too, for a call that cannot be tried again. */
    bool undisturbed;
    /* Neither wake the sandbox nor keep it awake: ERROR_PRECONDITION if it sleeps. */
    bool observing;

    /* From route_find(). */
    struct machine machine;
    uint64_t generation;

    struct visit *visit;
    int64_t tried_at_ms;
    int64_t give_up_at_ms;
};

/* Finds the running VM, after waking the sandbox or waiting for an operation if need be. */
int route_find(struct route *route, struct error *err);

/* After the vm service has failed a call with `err`: returns true, a moment later, if the route is
 * to be found and the call made again. That is so if the VM was not running and nothing was done;
 * and, for a `repeatable` call, if the VM or the service went away under it. */
bool route_retry(struct route *route, bool repeatable, struct error *err);

void route_close(struct route *route);
