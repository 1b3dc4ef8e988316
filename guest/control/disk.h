#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "lib/error/error.h"

/* Waits until a block device has at least `least_bytes`, and says how many it has. */
int disk_await_size(const char *device, uint64_t least_bytes, uint64_t *out_bytes,
                    struct error *err);

/* Grows the ext4 that is mounted at `folder`. */
int disk_grow(const char *folder, uint64_t bytes, struct error *err);

/* Waits until the root disk has at least `least_bytes`, and grows its mounted file system to fill
 * it. `*filled_bytes` remembers the result, so that asking again costs nothing. */
int disk_fill(_Atomic uint64_t *filled_bytes, uint64_t least_bytes, struct error *err);
