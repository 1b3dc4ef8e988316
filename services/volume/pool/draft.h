#pragma once

#include <stdbool.h>

#include "lib/error/error.h"
#include "lib/text/id.h"
#include "services/volume/pool/pool.h"

/* A snapshot in the making. Its name is not an id, so no call can find it, and the pool removes it
 * at the next start. Zero is no draft. */
struct draft {
    const struct pool *pool;
    int fd; /* its subvolume */
    char name[ID_SIZE];
};

/* Starts as a copy-on-write copy of the subvolume `source_fd`, or empty if that is -1. */
int draft_begin(const struct pool *pool, int source_fd, struct draft *draft, struct error *err);

/* Removes each file for which `keep` says false. */
int draft_prune(const struct draft *draft, bool (*keep)(const char *name, const void *context),
                const void *context, struct error *err);

/* Gives it the name `id`, having sealed it if asked. If another call got there first, that one's
 * snapshot stands. */
int draft_publish(struct draft *draft, const char *id, bool seal, struct error *err);

/* Removes it, unless it was published. Suits AUTO. */
void draft_drop(struct draft *draft);

/* Whether the subvolume `fd` was published as `id`, or is a disk made from one that was. */
bool draft_was_published_as(int fd, const char *id);
