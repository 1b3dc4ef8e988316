#pragma once

#include <stdbool.h>

#include "services/volume/store/store.h"

/* Between store.c, which retries and pages, and the back ends, which make one attempt each. */

enum store_verb {
    STORE_PUT,
    STORE_GET,
    STORE_DELETE,
    STORE_LIST,
    STORE_MAKE_ROOT, /* the folder or the bucket */
};

struct store_request {
    enum store_verb verb;
    const char *key; /* whole; for a list, what the keys start with, up to a slash */
    const struct cancel *cancel;

    const void *data; /* to put */
    size_t size;

    struct buffer *out; /* the object, or a page of struct store_object */
    size_t limit;

    const char *after; /* a list starts past this key */
    struct arena *arena;
    bool truncated;

    /* For store_request_progress(). */
    int64_t patience_ms;
    int64_t deadline_ms;
    uint64_t moved_bytes;
};

struct store_driver {
    const char *name;
    /* Borrows `url` until it is closed. */
    int (*open)(const struct store_url *url, void **out_state, struct error *err);
    /* ERROR_UNAVAILABLE and ERROR_DEADLINE are worth another attempt. ERROR_NOT_FOUND is a missing
     * object, ERROR_PRECONDITION a missing bucket, and ERROR_DENIED any other refusal. */
    int (*attempt)(void *state, struct store_request *request, struct error *err);
    void (*close)(void *state);
};

extern const struct store_driver store_folder_driver;
extern const struct store_driver store_libs3_driver;
extern const struct store_driver store_curl_driver;

/* Call it often, with all that the attempt has sent and received. Fails if the request was
 * cancelled or has stalled. */
int store_request_progress(struct store_request *request, uint64_t moved_bytes, struct error *err);

/* Adds a part of the object that a get receives. */
int store_request_receive(struct store_request *request, const void *data, size_t size,
                          struct error *err);

/* Adds an object to a list's page. */
int store_request_found(struct store_request *request, const char *key, uint64_t size,
                        struct error *err);
