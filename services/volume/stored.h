#pragma once

#include "berth/v1/volume.pb-c.h"
#include "services/volume/archive/manifest.h"

/* Checks the StoredSnapshot messages of a request. Each failure is ERROR_INVALID and names `field`.
 * The results point into the messages. */

#define STORED_PREFIX_MAX 512
#define STORED_LIST_MAX 10000

/* When a snapshot must come with its data key. */
enum stored_key {
    STORED_KEY_UNUSED,
    STORED_KEY_IF_DIGEST,
    STORED_KEY_ALWAYS,
};

int stored_read(const Berth__V1__StoredSnapshot *message, const char *field, enum stored_key need,
                struct stored *out, struct error *err);

/* Returns an array in `arena`, or NULL. */
struct stored *stored_read_list(Berth__V1__StoredSnapshot *const *messages, size_t count,
                                const char *field, enum stored_key need, struct arena *arena,
                                struct error *err);
