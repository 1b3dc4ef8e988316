#pragma once

#include <stdbool.h>

#include "services/api/node/machine.h"

/* The warm pools: for each base in use, machines that are restored and exercised. A Redis list
 * nominates one, and its row in PostgreSQL decides who gets it. */
struct warm_pool;

int warm_pool_new(struct warm_pool **out, struct error *err);

/* Accepts NULL. */
void warm_pool_free(struct warm_pool *pool);

void warm_pool_refill_soon(const struct api *api);

/* Notes that a base was used, which gives it a pool for the next hour. Returns 1 if it had none,
 * or 0. */
int warm_pool_note_use(struct db *db, const char *base_id, struct error *err);

/* A worker's job: makes the default base, and keeps the pools full and Redis true. */
int warm_pool_maintain(struct api *api, struct error *err);

/* Whether a create would succeed, as far as keeping the pools has shown. `out_failure` gets the
 * reason that it last failed, or ERROR_NONE. */
bool warm_pool_is_ready(struct warm_pool *pool, struct error *out_failure);

/* Adds a machine to a pool. Its request is a SnapshotRef, and its admission the node's id. */
extern const struct operation_kind warm_operation;
