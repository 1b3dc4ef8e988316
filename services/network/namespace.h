#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

/* Network namespaces, each pinned by a mount on a file. Calls for one path must not overlap. */

/* Makes a closed namespace with a guest's taps and rules. The file comes first and the mount last,
 * so a crash leaves either a whole namespace or a bare file. */
int namespace_create(const char *path, struct error *err);

bool namespace_exists(const char *path);

/* Calls `run` on a thread inside the namespace, and waits for its result. */
int namespace_enter(const char *path, int (*run)(void *context, struct error *err), void *context,
                    struct error *err);

/* Succeeds if there is none. The kernel frees the namespace once nothing else is using it. */
int namespace_remove(const char *path, struct error *err);
