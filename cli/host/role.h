#pragma once

#include <stdbool.h>

#include "cli/host/unit.h"

/* A home's part in a cluster: BERTH_ROLE, and the two addresses that stand for a dozen settings. */

/* Refuses settings with which the role cannot work. */
int role_check(struct error *err);

/* Whether the home runs the services that may run anywhere, or those of a node. */
bool role_has_control(void);
bool role_has_node(void);

/* True if its node sends heartbeats. */
bool role_registers(void);

/* Sets the unit's gRPC addresses that the settings leave open. */
int role_export(const struct unit *unit, struct error *err);

/* True while the node has a lease from the api. */
bool role_has_joined(void);

/* Has the api move everything off a node that registers. */
int role_leave(struct error *err);
