#pragma once

#include <stdbool.h>

#include "cli/host/unit.h"

/* Asks each running unit that is not yet marked in `healthy`, all at once, and marks those that
 * answer that they are serving. Takes at most ten seconds. */
void health_check(bool healthy[UNIT_COUNT]);
