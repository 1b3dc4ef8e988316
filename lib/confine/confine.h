#pragma once

#include "lib/confine/ruleset.h"

/* Keeps a service that runs as root from most of what root may do. Between confine_begin() and
 * confine_finish() it names what else it needs, and it must have started no thread. */

/* Allows the system's libraries, the share folder, and the service's own socket, certificate and
 * database. Close `rules` even after a failure. */
int confine_begin(const char *service, struct ruleset *rules, struct error *err);

/* The socket of a service's name, such as "vm", to call it or to serve on it. */
void confine_allow_peer(struct ruleset *rules, const char *service);
void confine_allow_listener(struct ruleset *rules, const char *service);

void confine_allow_redis(struct ruleset *rules);

int confine_finish(const struct ruleset *rules, struct error *err);

/* After that, for a service that should not see the master key: warns if a rule happens to cover
 * it. */
void confine_check_master_key(void);
