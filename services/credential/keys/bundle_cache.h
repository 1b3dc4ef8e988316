#pragma once

#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Trust bundles that were just read, so that a burst of creates asks the database once. Replicas
 * do not tell each other of changes: each entry simply lasts no longer than this. Safe from any
 * thread. */
#define BUNDLE_CACHE_MS 2000

struct bundle_cache;

int bundle_cache_new(struct bundle_cache **out, struct error *err);

/* Accepts NULL. */
void bundle_cache_free(struct bundle_cache *cache);

/* A copy in `arena`, or NULL. */
char *bundle_cache_get(struct bundle_cache *cache, const char *project_id, struct arena *arena);

/* `read_at_ms` is from before the database was asked. May displace another project's. */
void bundle_cache_put(struct bundle_cache *cache, const char *project_id, const char *bundle,
                      int64_t read_at_ms);
