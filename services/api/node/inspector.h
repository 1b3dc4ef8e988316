#pragma once

#include "lib/error/error.h"

struct api;

/* A worker's job: compares each node that is due with the database. It marks sandboxes whose VM is
 * not as their row says, and removes what has no row, such as what a call made after its api had
 * died. */
int inspector_run(struct api *api, struct error *err);

/* Makes a node due now. */
int inspector_summon(struct api *api, const char *node_id, struct error *err);
