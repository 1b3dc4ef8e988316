#pragma once

#include <jansson.h>

#include "lib/error/error.h"

/* The nodes, as the API that the clients' settings name describes them. */

/* Returns a new array, or NULL. It asks once, and does not wait for an API that is down. */
json_t *node_list(struct error *err);

/* Says on standard error what it means that the node emulates its guests, if it does. */
void node_warn_if_emulated(const json_t *node);
