#pragma once

#include <stdint.h>

#include "lib/db/db.h"
#include "lib/text/rate.h"

/* Token buckets, kept in PostgreSQL so that they hold across replicas and restarts. */

struct rate_outcome {
    uint64_t granted;
    uint64_t wait_ms;        /* until there is another token */
    uint64_t refused_before; /* tokens refused since some were last granted */
};

/* Takes as many as it can of `wanted` tokens. `db` is not a transaction. */
int rate_take(struct db *db, const char *bucket_id, struct rate rate, uint64_t wanted,
              struct rate_outcome *out, struct error *err);

/* Counts tokens as refused without asking for them. */
int rate_count_refused(struct db *db, const char *bucket_id, uint64_t count, struct error *err);

/* Removes a bucket, and with it all that have been idle for so long that they are full. */
int rate_forget(struct db *db, const char *bucket_id, struct error *err);
