#pragma once

#include <stdint.h>

#include "lib/error/error.h"
#include "services/volume/pool/pool.h"

/* The writable disks of a pool. Ids must be valid, and each function is safe to repeat. */

/* The size is a multiple of 512, at least the snapshot's and at most 1 TiB; or zero for the
 * snapshot's. A disk of this id from another snapshot is ERROR_EXISTS. */
int disk_create(const struct pool *pool, const char *id, const char *snapshot_id,
                uint64_t size_bytes, struct error *err);

/* A disk of zeros. One of this id that is smaller grows. */
int disk_create_blank(const struct pool *pool, const char *id, uint64_t size_bytes,
                      struct error *err);

int disk_grow(const struct pool *pool, const char *id, uint64_t size_bytes, struct error *err);

/* Returns a descriptor of its subvolume, or ERROR_NOT_FOUND. */
int disk_open(const struct pool *pool, const char *id, struct error *err);

/* The size of the image in the subvolume of a disk or a snapshot. */
int disk_size(int subvolume_fd, uint64_t *out_bytes, struct error *err);
