#pragma once

#include <stdint.h>

#include "lib/error/error.h"

/* A node's btrfs file system, with a subvolume for each disk and each snapshot. Safe from any
 * thread: whatever has an id for its name got it in one step. */
struct pool;

enum pool_shelf {
    POOL_DISKS,
    POOL_SNAPSHOTS,
    POOL_SHELF_COUNT,
};

/* The raw image in the subvolume of a disk or a snapshot. */
#define POOL_DISK_FILE "disk"

/* Mounts the pool (see mount.h), and removes what a crash left half-made. Fails if another process
 * has it open. */
int pool_open(const char *node_dir, uint64_t size_bytes, struct pool **out, struct error *err);

/* Accepts NULL. The pool stays mounted, since VMs outlive the service. */
void pool_close(struct pool *pool);

/* Unmounts the pool, which no process may have open. */
int pool_clean(const char *node_dir, struct error *err);

/* The folder of a shelf. The pool owns both results. */
int pool_shelf_fd(const struct pool *pool, enum pool_shelf shelf);
const char *pool_shelf_path(const struct pool *pool, enum pool_shelf shelf);

struct pool_space {
    uint64_t total_bytes;
    uint64_t free_bytes; /* no more than the host has, if the pool is a sparse image */
};

int pool_measure(const struct pool *pool, struct pool_space *out, struct error *err);

/* ERROR_UNAVAILABLE if `bytes` more would eat into the room that is kept for running guests. */
int pool_check_room(const struct pool *pool, uint64_t bytes, struct error *err);
