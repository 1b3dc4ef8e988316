#pragma once

#include "lib/error/error.h"

#define SYSTEM_ROOT_DEVICE "/dev/vda"
/* With discard, what the guest deletes leaves the node's pool and the next snapshot. */
#define SYSTEM_EXT4_OPTIONS "discard,no_prefetch_block_bitmaps"
#define SYSTEM_CGROUP_ROOT "/sys/fs/cgroup"

/* Loads the initramfs's modules, moves into the root disk, and mounts and sets what programs expect
 * of a Linux system. Call it before starting threads. */
int system_start(struct error *err);
