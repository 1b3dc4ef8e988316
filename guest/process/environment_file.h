#pragma once

#include "guest/control/identity.h"

/* A process that a template started has none of the variables that its sandbox is given later. So
 * where the folder /run/berth exists, they are written to the file `environment` in it, for root
 * alone, as /proc/PID/environ has them. A failure is only logged. */
void environment_file_update(struct identity *identity);
