#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

struct api;

/* The api's own node, which it registers itself. Safe from any thread. */
struct local_node;

int local_node_new(struct local_node **out, struct error *err);

/* Accepts NULL. */
void local_node_free(struct local_node *local);

/* Call once, when the database is migrated. Ends a drain that was to last until now; or, for an api
 * with no node of its own, forgets one that it had. */
int local_node_start(struct api *api, struct error *err);

/* True if there is one, and its vm service has not answered since it last started. */
bool local_node_is_awaited(const struct local_node *local);

/* Registers it, if it is awaited. */
int local_node_greet(struct api *api, struct error *err);

/* A worker's job: follows the vm service until either stops, and has the node inspected whenever a
 * VM dies or the service comes back. */
int local_node_watch(struct api *api, struct error *err);
