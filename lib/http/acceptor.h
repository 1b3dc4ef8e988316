#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

/* Private to lib/http. Accepts connections on a thread of its own, and tells TLS from plain HTTP by
 * the first byte, so that one port serves both. */
struct acceptor;

struct acceptor_options {
    int listener; /* borrowed */
    /* How long a client may take to send its first byte. Zero means that there is no TLS, and so
     * nothing to wait for. */
    int64_t first_byte_ms;
    void (*admit)(void *context, int fd, bool tls); /* takes `fd` */
    void *context;
};

int acceptor_start(const struct acceptor_options *options, struct acceptor **out,
                   struct error *err);

/* Accepts NULL. */
void acceptor_stop(struct acceptor *acceptor);
