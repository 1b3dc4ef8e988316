#pragma once

#include <stddef.h>

#include "lib/error/error.h"

struct dockerignore;

/* Takes all of the data, or fails. */
typedef int (*pack_sink)(void *context, const void *data, size_t size, struct error *err);

/* Streams a tar archive of `folder`, with modes, times, links and hard links. The folder is in it
 * as `name`, or if that is NULL, only its contents are. Devices, sockets and pipes are left out
 * with a warning, and silently what `ignore` names, if that is not NULL. After a failure, the sink
 * gets nothing more. */
int pack_folder(const char *folder, const char *name, const struct dockerignore *ignore,
                pack_sink sink, void *context, struct error *err);
