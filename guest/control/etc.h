#pragma once

#include <stdbool.h>

#include "lib/text/buffer.h"

/* The system's own files, which belong to the guest's user: any may be missing, huge, a pipe or on
 * a full disk. So nothing here blocks or fails, and a write that does not work is only logged.
 *
 * `root` comes before each path. It is "" but in a rehearsal. */

/* Appends the file to `out`. Returns false unless it is a regular file of a sane size. */
bool etc_read(const char *root, const char *path, struct buffer *out);

/* Both make the file and its folders if missing, and replace what is not a regular file. */
void etc_write(const char *root, const char *path, const char *text);
void etc_append(const char *root, const char *path, const char *text);
