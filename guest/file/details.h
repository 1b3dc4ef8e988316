#pragma once

#include <sys/stat.h>

#include "berth/v1/file.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* What a FileInfo says of a file. */

/* The owner and group that were last looked up, since a folder's files mostly share them. Start it
 * zeroed, and use it with one arena. */
struct owner_names {
    uid_t uid;
    gid_t gid;
    char *user;
    char *group;
};

/* Describes the absolute `path` in `arena`, or returns NULL. With `names`, it adds the details. */
Berth__V1__FileInfo *details_describe(struct arena *arena, const char *path,
                                      const struct stat *status, struct owner_names *names);

/* Sets extended attributes of the open file `path`. */
int details_set_attributes(int fd, const char *path, Berth__V1__FileAttribute *const *attributes,
                           size_t count, struct error *err);
