#pragma once

#include <jansson.h>

#include "berth/v1/file.pb-c.h"

/* A file, as E2B describes one. Each of these returns a new reference, or NULL. */

/* E2B keeps a file's metadata in the extended attributes of this prefix. */
#define ENTRY_METADATA_PREFIX "user.e2b."

/* Its EntryInfo, from a description that has the details. */
json_t *entry_describe(const Berth__V1__FileInfo *info);

/* {"name", "path"} alone. */
json_t *entry_locate(const Berth__V1__FileInfo *info);
