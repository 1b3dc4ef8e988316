#pragma once

#include "lib/arena/arena.h"

/* A file that is not whole yet has a name of its own, beside the one that it will get. */

/* A new such name for `path`; in `arena`, or NULL. */
char *draft_path(struct arena *arena, const char *path);

enum draft_kind {
    DRAFT_NONE,
    DRAFT_OF_NEW_FILE,
    DRAFT_OF_REPLACEMENT,
};

/* What the last part of a path says. */
enum draft_kind draft_kind_of(const char *name);
