#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* A node service's local records: one protobuf message in a file named by an id, after a header
 * with the format's version. A write is atomic. It outlives the service but not always the host,
 * like the processes and mounts that records describe. */

int record_save(const char *folder, const char *id, const ProtobufCMessage *message,
                struct error *err);

/* Returns the message, or NULL: ERROR_NOT_FOUND if there is none, ERROR_DATA_LOSS if damaged. */
void *record_load(const char *folder, const char *id, const ProtobufCMessageDescriptor *type,
                  struct arena *arena, struct error *err);

/* Succeeds if there is none. */
int record_remove(const char *folder, const char *id, struct error *err);

/* The names in `folder` that are valid ids, in no order. */
int record_list(const char *folder, struct arena *arena, char ***out_ids, size_t *out_count,
                struct error *err);
