#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

/* Waits until every unit is healthy and a create would succeed, and tells the user what it is
 * waiting for. Fails, with the reason from its log, when a unit cannot start. `was_running` gives
 * units more than one try. */
int startup_await(bool was_running, int64_t timeout_ms, struct error *err);
