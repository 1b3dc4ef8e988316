#pragma once

#include "lib/error/error.h"

struct api;

/* A worker's job: follows the template service's names. Versions that none points at lose their
 * warm pools, and then their snapshots; templates with a pool size get such a pool. */
int retire_run(struct api *api, struct error *err);
