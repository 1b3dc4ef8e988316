#pragma once

#include <stdbool.h>

#include "services/volume/archive/crew.h"
#include "services/volume/archive/manifest.h"
#include "services/volume/pool/pool.h"
#include "services/volume/store/store.h"
#include "services/volume/turn.h"

/* Moves snapshots between a pool and an object store. Safe from any thread. Ids and prefixes must
 * be valid. volume.proto has the contracts of the three operations. */
struct archive {
    struct pool *pool;
    struct store *store;
    struct crew *crew;
    struct turns arrivals;   /* by snapshot id, while one comes into the pool */
    struct turns departures; /* by prefix, while one goes to the store */
};

struct archive_receipt {
    char digest[DIGEST_TEXT_SIZE];
    uint64_t stored_bytes;
    uint64_t whole_bytes;
};

/* `foundation` and `previous` may be NULL. */
int archive_store(struct archive *archive, const struct stored *snapshot,
                  const struct stored *foundation, const struct stored *previous,
                  const struct cancel *cancel, struct archive_receipt *out, struct error *err);

/* Brings one snapshot, unless it is here. Its foundation must be; "" stands for none. */
int archive_fetch(struct archive *archive, const struct stored *snapshot, const char *foundation_id,
                  const struct cancel *cancel, struct error *err);

struct archive_collection {
    const struct stored *dead;
    size_t dead_count;
    const struct stored *living;
    size_t living_count;

    bool *gone; /* the caller's, one for each of the dead */
    uint64_t freed_bytes;
};

int archive_collect(struct archive *archive, struct archive_collection *collection,
                    const struct cancel *cancel, struct error *err);

/* Reads and checks a snapshot's manifest. An error names the object. */
int archive_load_manifest(struct archive *archive, const struct stored *snapshot,
                          const struct cancel *cancel, struct arena *arena, struct manifest *out,
                          struct error *err);
