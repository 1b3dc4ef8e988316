#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/error/error.h"

struct buffer;

/* Small files and folders by path. Errors name the path and carry its errno. */

/* Formats a path, and refuses one that does not fit. */
int file_path(char out[PATH_MAX], struct error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Appends the file to `out`. One larger than `limit` is ERROR_INVALID. */
int file_read(const char *path, size_t limit, struct buffer *out, struct error *err);

/* Appends the line, with its newline, that names this boot of the kernel. */
int file_read_boot_id(struct buffer *out, struct error *err);

/* Replaces the file in one step. With `durable`, it also survives a loss of power. */
int file_replace(const char *path, const void *data, size_t size, mode_t mode, bool durable,
                 struct error *err);

/* Writes to a file that exists, in place, as /proc and /sys need. */
int file_write_text(const char *path, const char *text, struct error *err);

/* Makes the folder with `mode`, and any missing parents with 0755. */
int file_make_folders(const char *path, mode_t mode, struct error *err);

/* Removes a file or a tree, if it exists. Follows no link and enters no other mount. */
int file_remove_tree(const char *path, struct error *err);

/* Returns a descriptor that holds an exclusive lock on the file, which is made if missing. Without
 * `wait`, a lock held by another is ERROR_CONFLICT. */
int file_lock(const char *path, bool wait, struct error *err);
