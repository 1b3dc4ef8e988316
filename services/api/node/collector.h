#pragma once

#include "lib/error/error.h"

struct api;

/* A worker's job: removes the snapshots that nothing refers to, from the database, the nodes and
 * the object store. */
int collector_run(struct api *api, struct error *err);
