#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

/* How long a node of a cluster may go on running the api's VMs. The vm service keeps it in a file,
 * so that it holds through a restart of that service, and the keeper can enforce it without. */
struct node_lease {
    int64_t pause_at_ms; /* by clock_since_boot_ms() */
    int64_t stop_at_ms;
};

/* How far ahead either time may be. */
#define NODE_LEASE_MAX_MS INT64_C(5400000)

/* Returns false on a node that has none, such as a single host. One that cannot be read, or is from
 * an earlier boot, has ended. */
bool node_lease_read(struct node_lease *out);

/* NULL removes it. */
int node_lease_write(const struct node_lease *lease, struct error *err);

/* The guest that tries out a VMM, which it must do before the node can ask for a lease. */
#define NODE_SELF_TEST_ID "berthselftest"

/* True for a VM of the api's, and false for an integrator's or the self-test's. */
bool node_lease_covers(const char *vm_id);
