#pragma once

#include "lib/keeper/lease.h"
#include "services/vm/registry.h"

/* Keeps the api's VMs paused while the node has no lease, so that they can be started elsewhere.
 * Safe from any thread. */
struct fence;

/* Goes on with the lease that the service last had. */
int fence_start(struct registry *registry, struct fence **out, struct error *err);

/* Leaves the VMs as they are. Accepts NULL. */
void fence_stop(struct fence *fence);

int fence_renew(struct fence *fence, const struct node_lease *lease, struct error *err);

/* Ends the lease, and every VM that ran under it. */
int fence_clear_node(struct fence *fence, struct error *err);

/* ERROR_UNAVAILABLE if that VM may not be set running now. Accepts a NULL fence. */
int fence_check(const struct fence *fence, const char *vm_id, struct error *err);
