#pragma once

#include <stdbool.h>

#include "lib/error/error.h"
#include "services/volume/cancel.h"
#include "services/volume/pool/pool.h"

/* The snapshots in a pool. Ids must be valid, and each function is safe to repeat. */

/* Makes an unsealed snapshot with the disk's image and, unless `memory_from_id` is empty, a clone
 * of that sealed snapshot's file "memory". */
int snapshot_create(const struct pool *pool, const char *id, const char *disk_id,
                    const char *memory_from_id, struct error *err);

/* Makes a sealed snapshot whose disk is a copy of the file at `path`, with the same holes. */
int snapshot_import(const struct pool *pool, const char *id, const char *path,
                    const struct cancel *cancel, struct error *err);

int snapshot_seal(const struct pool *pool, const char *id, struct error *err);

/* With `unless_cloned`, it stays if there is a disk that was made from it. */
int snapshot_evict(const struct pool *pool, const char *id, bool unless_cloned, struct error *err);

bool snapshot_exists(const struct pool *pool, const char *id);

/* Each returns a descriptor of its subvolume, or ERROR_NOT_FOUND. The second refuses an unsealed
 * one with ERROR_PRECONDITION. */
int snapshot_open(const struct pool *pool, const char *id, struct error *err);
int snapshot_open_sealed(const struct pool *pool, const char *id, struct error *err);

/* As snapshot_open_sealed(), and snapshot_evict() waits until the descriptor is closed. */
int snapshot_open_held(const struct pool *pool, const char *id, struct error *err);
