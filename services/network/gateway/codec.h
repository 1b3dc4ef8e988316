#pragma once

#include <stdbool.h>

#include "lib/error/error.h"

struct session;
struct upstream;

/* A codec speaks one version of HTTP on one side: it turns its stream's bytes into its exchanges'
 * messages, and back. open() returns its state, or NULL for want of memory. pump() is the body of
 * its owner's task, and fills and flushes the stream. */

enum pump_result {
    PUMP_GOING,
    PUMP_DONE,  /* close the connection in order */
    PUMP_RESET, /* close it at once */
};

struct guest_codec {
    void *(*open)(struct session *session);
    enum pump_result (*pump)(void *state);
    void (*close)(void *state);
};

struct server_codec {
    void *(*open)(struct upstream *upstream);
    /* Whether another exchange may join. */
    bool (*has_room)(void *state);
    /* Fails when the connection is of no more use; `err` is for any exchanges that remain. */
    int (*pump)(void *state, struct error *err);
    void (*close)(void *state);
};

extern const struct guest_codec http1_guest_codec, http2_guest_codec;
extern const struct server_codec http1_server_codec, http2_server_codec;
