#pragma once

#include "services/api/node/machine.h"

/* Choosing a node for a machine. The choice itself is place_machine(), in PostgreSQL. */
struct placement;

int placement_new(struct placement **out, struct error *err);

/* Accepts NULL. */
void placement_free(struct placement *placement);

/* How much memory the sandboxes of a node may have in all. `configured_bytes` may be zero. */
uint64_t placement_capacity(const struct placement *placement, uint64_t memory_bytes,
                            uint64_t configured_bytes);

/* Books room on a node and writes the row of a new machine. `avoided` has nodes' ids, joined by
 * spaces. ERROR_UNAVAILABLE, with the reason, if no node can take it. */
int placement_reserve(const struct operation *operation, const struct machine_plan *plan,
                      const char *avoided, struct machine *out, struct error *err);
