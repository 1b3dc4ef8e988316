#pragma once

#include "services/api/e2b/call.h"

/* The archives of COPY steps, which wait in the database for their builds. Berth never opens one:
 * the builder does. */

struct e2b_archive {
    char id[ID_SIZE];
    char hash[ID_SIZE];
    int64_t size;
};

/* The latest whole one with this hash, which is then kept for another day. Returns 1, or 0. */
int e2b_archive_find(struct e2b_call *call, const char *hash, struct e2b_archive *out,
                     struct error *err);

/* The piece that starts at `position`: 0, or the end of another. */
int e2b_archive_read(const struct api *api, const char *project_id, const char *id,
                     int64_t position, struct arena *arena, ProtobufCBinaryData *out,
                     struct error *err);
