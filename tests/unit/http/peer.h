#pragma once

#include <stdint.h>

#include "lib/text/buffer.h"
#include "tests/unit/eventually.h"

/* A client that sends exactly the bytes it is given, to a port on loopback. */

int peer_connect(uint16_t port);
void peer_send(int fd, const char *text);

/* Reads until `marker` has come, or with NULL until the connection ends. Returns all of `seen`. */
const char *peer_read(int fd, const char *marker, struct buffer *seen);

/* Sends a request on a new connection, and reads to its end. Valid until the next such call. */
const char *peer_ask(uint16_t port, const char *request);

#define assert_has(text, part)                                                                     \
    do {                                                                                           \
        const char *text_ = (text);                                                                \
        if (!strstr(text_, part))                                                                  \
            fail_msg("\"%.2000s\" does not contain \"%s\"", text_, part);                          \
    } while (0)
