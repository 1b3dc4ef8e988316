#pragma once

#include "berth/v1/gateway.pb-c.h"
#include "lib/error/error.h"

/* Kernel rules on the uids of this node's gateways, in a table of their own. They close the node's
 * own and private addresses a second time, to a gateway that a guest has taken over. */

/* Replaces any earlier table in one step. */
int host_filter_install(const Berth__V1__EgressSettings *settings, struct error *err);

/* Succeeds if there is none. */
int host_filter_remove(struct error *err);
