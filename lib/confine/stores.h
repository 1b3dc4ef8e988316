#pragma once

#include "lib/confine/ruleset.h"

/* Private to lib/confine: what it takes to reach a server. */

/* A folder of sockets, which need not exist yet. */
void stores_allow_sockets(struct ruleset *rules, const char *folder);

/* What looking up a host's name takes. */
void stores_allow_names(struct ruleset *rules);

void stores_allow_database(struct ruleset *rules, const char *service);
