#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* btrfs subvolumes, each named within a parent folder and holding plain files. */

/* Returns a descriptor, or ERROR_NOT_FOUND. The subvolume and its files stay readable through it
 * even if it is deleted meanwhile. */
int subvolume_open(int parent_fd, const char *name, struct error *err);

/* Makes a writable snapshot of `source_fd`, or an empty subvolume if that is -1, in one step. A
 * name that is taken is ERROR_EXISTS. */
int subvolume_create(int parent_fd, const char *name, int source_fd, struct error *err);

/* Succeeds if there is none. Its space comes free a little later. */
int subvolume_delete(int parent_fd, const char *name, struct error *err);

/* Makes the files durable and then the subvolume read-only, so a read-only one is always whole. */
int subvolume_seal(int fd, struct error *err);

bool subvolume_is_sealed(int fd);

#define SUBVOLUME_UUID_SIZE 16

int subvolume_uuid(int fd, unsigned char out[SUBVOLUME_UUID_SIZE], struct error *err);

struct names {
    char **items;
    size_t count;
};

/* What is in a subvolume or any other folder, sorted. */
int subvolume_list(int fd, struct arena *arena, struct names *out, struct error *err);
