#pragma once

#include <stdbool.h>

#include "guest/server/server.h"

/* ProcessService. */
extern const struct service process_service;

/* Runs a shell script of the agent's own, as root, which no list shows. With `follow`, replies to
 * the call with its events; without, returns once it has started. */
int process_run_unlisted(struct call *call, const char *script, bool follow, struct error *err);
