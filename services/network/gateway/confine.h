#pragma once

#include "lib/error/error.h"

/* Leaves this process able to use memory, its descriptors and new TCP and UDP sockets, and nothing
 * else: no file, program, thread, Unix socket or core dump. The keeper has done the rest. */
int confine(struct error *err);
