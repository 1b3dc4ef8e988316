#pragma once

#include <stdbool.h>

#include "berth/v1/file.pb-c.h"
#include "lib/error/error.h"

/* Turns the kernel's notices about a folder, and optionally those below it, into changes. Use from
 * one thread at a time, which acts as the user whose permissions are to count. */
struct watch_tree;

/* `name` is from the watched folder. */
typedef void (*watch_report)(void *context, Berth__V1__FileChange__Type type, const char *name);

/* Copies `root`, an absolute path. */
int watch_tree_open(const char *root, bool recursive, watch_report report, void *context,
                    struct watch_tree **out, struct error *err);

/* Becomes readable when there is something to read. */
int watch_tree_fd(const struct watch_tree *tree);

/* Reports a batch of changes, without waiting. Returns false if there was none. */
bool watch_tree_read(struct watch_tree *tree);

/* Accepts NULL. */
void watch_tree_close(struct watch_tree *tree);
