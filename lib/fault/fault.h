#pragma once

#include "lib/error/error.h"

/* A named step at which a test can make this program fail or die.
 *
 * It does nothing unless BERTH_FAULT_DIR is set. Then a file in that folder with the step's name
 * is consumed by the first program to reach the step: one that holds "kill" ends the program by
 * SIGKILL, "hold" keeps the step waiting until NAME.held is removed, and anything else makes the
 * step fail. */
int fault_point(const char *name, struct error *err);
