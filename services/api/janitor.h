#pragma once

#include "lib/error/error.h"

struct api;

/* A worker's job: removes deleted sandboxes' own secrets, and after a day their rows and events,
 * finished operations and idempotency keys. */
int janitor_run(struct api *api, struct error *err);
