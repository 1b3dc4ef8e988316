#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

struct api;

/* All that the api does unasked: its journal, and its workers. */

int controllers_open(struct api *api, struct error *err);

/* Call once the database is migrated. */
int controllers_start(struct api *api, struct error *err);

/* Stops and frees them. Returns false, and frees nothing, if work goes on at the deadline. */
bool controllers_close(struct api *api, int64_t deadline_ms);
