#pragma once

#include "lib/error/error.h"
#include "lib/text/id.h"

struct api;

/* The warm pools as Redis has them: a list of machine ids for each base. */

/* Takes the next id. Returns 1, or 0 if the list is empty or Redis is down. */
int roster_pop(const struct api *api, const char *base_id, char out_id[ID_SIZE]);

/* For one that was not used after all. If this fails, the next publishing puts it back. */
void roster_put_back(const struct api *api, const char *base_id, const char *id);

/* Makes the list hold these ids, which are joined by spaces, and no others. */
int roster_publish(const struct api *api, const char *base_id, const char *ids, struct error *err);
