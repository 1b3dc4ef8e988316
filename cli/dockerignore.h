#pragma once

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Tells which files of a build's context need not be uploaded. The builder applies the whole of
 * .dockerignore to what arrives, so this may keep too much, and does wherever a pattern has more
 * than names, `*` and `**`. It never leaves out what the builder would keep. */
struct dockerignore;

/* `*out` lives in the arena. */
int dockerignore_parse(const char *content, struct arena *arena, struct dockerignore **out,
                       struct error *err);

/* The same, from a folder's file. A folder with no such file has no patterns. */
int dockerignore_read(const char *folder, struct arena *arena, struct dockerignore **out,
                      struct error *err);

/* `path` is relative to the folder. True for a folder only if all that it holds is left out too. */
bool dockerignore_leaves_out(const struct dockerignore *ignore, const char *path, bool is_folder);
