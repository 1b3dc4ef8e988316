#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/text/buffer.h"
#include "services/volume/cancel.h"
#include "services/volume/store/url.h"

/* An object store: a folder, or an S3 bucket. Safe from any thread.
 *
 * Keys are lower-case letters, digits, hyphens and slashes. Each function tries again after a
 * passing failure. A store that is down, refuses us or is slow is ERROR_UNAVAILABLE, the last with
 * the errno ETIMEDOUT. One that is full is ERROR_EXHAUSTED. No message holds a credential. */
struct store;

#define STORE_KEY_SIZE 640

/* Copies `url`, and does not reach the store yet. A request fails after about `timeout_ms` without
 * progress. Call it once, before starting threads. */
int store_open(const struct store_url *url, int64_t timeout_ms, struct store **out,
               struct error *err);

/* Accepts NULL. */
void store_close(struct store *store);

/* Finds out how to talk to the store, and makes its folder or bucket if that is missing. Until
 * this has worked, each of the functions below starts with it. */
int store_probe(struct store *store, const struct cancel *cancel, struct error *err);

/* Returns once the object is durable. Nobody ever sees a part of it. */
int store_put(struct store *store, const char *key, const void *data, size_t size,
              const struct cancel *cancel, struct error *err);

/* Replaces what `out` holds. An object that is missing or over `limit` is ERROR_DATA_LOSS. */
int store_get(struct store *store, const char *key, size_t limit, struct buffer *out,
              const struct cancel *cancel, struct error *err);

/* Succeeds if there is none. */
int store_delete(struct store *store, const char *key, const struct cancel *cancel,
                 struct error *err);

struct store_object {
    const char *key;
    const char *name; /* the key's last part */
    uint64_t size;
};

/* Appends a struct store_object to `out` for each key that is `folder`, a slash and one more
 * part. Their text is in `arena`. */
int store_list(struct store *store, const char *folder, struct arena *arena, struct buffer *out,
               const struct cancel *cancel, struct error *err);
