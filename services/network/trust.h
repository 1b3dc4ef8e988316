#pragma once

#include "lib/error/error.h"

/* Returns a sealed file in memory, laid out as wire.h says, of the authorities that gateways trust:
 * the host's, and those of BERTH_UPSTREAM_CA. */
int trust_open(struct error *err);
