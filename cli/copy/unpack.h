#pragma once

#include <sys/types.h>

#include "lib/error/error.h"

/* Returns the size of the next piece, which is valid until the next call; 0 at the end; or -1. */
typedef ssize_t (*unpack_source)(void *context, const char **out, struct error *err);

/* Unpacks a tar archive of one folder, which a hostile guest may have made. The first entry is that
 * folder, whatever its name. It becomes `name` in the folder `parent_fd`, or is merged with the
 * folder of that name, which may be ".".
 *
 * Nothing outside it is touched. A name that is absolute, holds "..", or passes through a link is
 * ERROR_INVALID, as is such a hard link's target. A file that exists is replaced, never written
 * to. Devices and pipes are left out with a warning, set-id bits are dropped, and the caller owns
 * all that is made. */
int unpack_folder(int parent_fd, const char *name, unpack_source source, void *context,
                  struct error *err);
