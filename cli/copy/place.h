#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>

#include "berth/v1/file.pb-c.h"
#include "cli/client/api.h"
#include "lib/arena/arena.h"

/* The two sides of a copy. */

/* What has files. A volume's routes take a sandbox's requests, with its name for `sandbox_id`. */
struct remote_kind {
    const char *form; /* for messages */
    const char *read_route;
    const char *write_route;
    const char *stat_route;
};

extern const struct remote_kind sandbox_files;
extern const struct remote_kind volume_files;

/* A sandbox or a volume, and the client and user to reach its files with. */
struct remote {
    const struct remote_kind *kind;
    struct api *api;
    struct arena *arena;
    char *sandbox_id;
    char *user; /* or NULL */
};

/* Splits "ID:PATH" in place, and returns the path. Returns NULL for a local path, which has no
 * colon before its first slash. */
char *place_split(char *argument);

/* Writes the last name of a source's path, under which it goes into a folder. Returns false if it
 * has none, as with "/" or "folder/.", and then only its contents are copied. */
bool place_last_name(const char *path, char out[PATH_MAX]);

/* Describes what `path` leads to, past any links. Its `path` is the one that they led to. Returns
 * NULL on failure, which is ERROR_NOT_FOUND if nothing is there. */
Berth__V1__FileInfo *place_describe(const struct remote *remote, const char *path,
                                    struct error *err);

/* Borrows `text`. */
ProtobufCBinaryData place_bytes(const char *text);
