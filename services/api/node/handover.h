#pragma once

#include "services/api/node/machine.h"

/* Making a pooled machine a sandbox's, with the plan's identity and policy, as machine_launch()
 * would have. One that is of no use, as when it died while it waited, is logged and discarded. */

/* Takes a machine of the plan's base. Returns 1, or 0 if there is none to be had. */
int handover_claim(const struct operation *operation, const struct machine_plan *plan,
                   struct machine *out, struct error *err);

/* For the machine that a sandbox was given as it was added. Returns 1, or 0 if it is of no use. */
int handover_finish(const struct operation *operation, const struct machine_plan *plan,
                    const struct machine *machine, struct error *err);
