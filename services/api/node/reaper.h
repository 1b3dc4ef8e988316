#pragma once

#include "lib/error/error.h"

struct api;
struct machine;
struct operation;

/* Removing doomed machines: their parts, and then their rows. Those of a silent node wait until it
 * answers or is dead. */

/* A worker's job. */
int reaper_run(struct api *api, struct error *err);

int reaper_clear_operation(const struct api *api, const char *operation_id, struct error *err);
int reaper_clear_node(const struct api *api, const char *node_id, struct error *err);

/* Makes sure that no doomed machine of the sandbox still runs, so that it can start elsewhere. An
 * operation that lost sight of a node may have left one. */
int reaper_stop_remains(const struct api *api, const char *sandbox_id, struct error *err);

/* Dooms a machine of the operation's that has run none of its sandbox's commands, and ends its VM.
 * A node that is out of reach is not waited for, or it would fail creates that others can serve. */
int reaper_discard(const struct operation *operation, const struct machine *machine,
                   struct error *err);
