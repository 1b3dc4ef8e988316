#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

/* The file system under the pool: pool.img in a node's folder, mounted on pool/ beside it. The
 * caller keeps other processes out. Each step is safe to repeat after a crash at any point. */

/* Does nothing if pool/ is a btrfs mount. Otherwise makes the image if it is missing, and mounts
 * it. An image grows to `size_bytes` and never shrinks; zero sizes a new one from the free disk. */
int mount_pool(const char *node_dir, uint64_t size_bytes, struct error *err);

/* Gives the image's unused space back to the host, unmounts it and waits for its loop device to
 * go. Keeps the image, and leaves alone a file system that the operator mounted. */
int mount_release_pool(const char *node_dir, struct error *err);

/* Whether the file system at `pool_fd` is an image that mount_pool() made. */
bool mount_is_image(int pool_fd);
