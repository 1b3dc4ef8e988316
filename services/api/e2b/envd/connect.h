#pragma once

#include "services/api/e2b/envd/call.h"
#include "services/api/e2b/envd/message.h"

/* The Connect protocol, with JSON. */

/* A method has one of these three forms. */
struct connect_method {
    const char *name;

    /* Unary. Appends the reply, or nothing for an empty one. */
    int (*answer)(struct envd_call *call, struct message *request, struct buffer *reply,
                  struct error *err);

    /* A stream of replies. `open` calls envd_open(). `translate` appends the frames for one of that
     * call's replies, and returns 1 if more follow, 0 after the last, or -1. */
    int (*open)(struct envd_call *call, struct message *request, struct error *err);
    int (*translate)(struct envd_call *call, void *state, const void *reply, struct buffer *out,
                     struct error *err);
    const char *keepalive;

    /* A stream of requests, with an empty reply. */
    int (*consume)(struct envd_call *call, void *state, struct message *request, struct error *err);

    size_t state_size; /* a stream's `state` starts as this many zeros */
};

/* Each ends with {0}. */
extern const struct connect_method process_methods[];
extern const struct connect_method filesystem_methods[];

/* The steps for the method that the call's path names, or NULL. */
const struct envd_steps *connect_steps_for(struct envd_call *call);
