#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/error/error.h"

/* E2B's allowOut and denyOut as native rules.
 *
 * There, all is open unless it is denied, and an allow beats a deny. Here it is the other way on
 * both counts, so what is allowed is cut out of the ranges that are denied. */

/* `network` may be NULL, and its two lists hold strings. Adds "allow" and "deny" to `policy`. */
int e2b_egress(const json_t *network, bool internet, json_t *policy, struct error *err);
