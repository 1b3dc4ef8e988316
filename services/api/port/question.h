#pragma once

#include "lib/http/server.h"

/* A client's request as the guest gets it: on a connection of its own, and with none of our keys or
 * tokens. */
struct question {
    const char *query;
    const char *mask_host; /* as in struct e2b_access */
    uint16_t port;
    bool chunked;
    bool upgrades;
};

void question_write_head(struct http_request *request, const struct question *question,
                         struct buffer *out);

/* True for a header that is about one connection, and so is passed on in neither direction. */
bool question_is_hop_header(const char *name);
