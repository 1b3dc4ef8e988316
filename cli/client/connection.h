#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "cli/client/settings.h"
#include "lib/error/error.h"

/* A non-blocking stream of bytes to the API. Plain HTTP is a socket; libcurl is loaded only to set
 * up TLS or a proxy's tunnel. Use from one thread at a time.
 *
 * A failure of the network is ERROR_UNAVAILABLE with an errno. */
struct connection;

/* What ends a wait early. */
struct wait_limits {
    int64_t deadline_ms; /* ERROR_DEADLINE; see clock.h */
    int cancel_fd;       /* ERROR_CANCELLED once it is readable; or -1 */
};

#define CONNECTION_AGAIN (-2)

int connection_open(const struct endpoint *endpoint, struct wait_limits limits,
                    struct connection **out, struct error *err);

/* The same on a non-blocking socket, which it takes. Returns NULL when out of memory. */
struct connection *connection_adopt(int fd);

/* For poll() and shutdown(). */
int connection_fd(const struct connection *connection);

/* These return a count, CONNECTION_AGAIN or -1. Receiving returns 0 at the end of the stream. */
ssize_t connection_send(struct connection *connection, const void *data, size_t size,
                        struct error *err);
ssize_t connection_receive(struct connection *connection, void *data, size_t size,
                           struct error *err);

/* Waits for one of poll()'s `events`. */
int connection_wait(struct connection *connection, short events, struct wait_limits limits,
                    struct error *err);

/* Fills `err` as for a failure of the network, and returns -1. */
int connection_failure(int errnum, struct error *err);

/* Accepts NULL. */
void connection_close(struct connection *connection);
