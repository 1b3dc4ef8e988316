#pragma once

#include <stdint.h>

#include "lib/error/error.h"

/* Private to lib/http. Returns a listening socket for an address as server.h describes it. */
int listener_open(const char *address, uint16_t *out_port, struct error *err);
