#pragma once

#include <llhttp.h>
#include <stdbool.h>

#include "cli/client/connection.h"
#include "lib/text/buffer.h"

/* HTTP/1.1 exchanges, one after another on a connection that is kept alive. Nothing is read until
 * the caller asks, so a slow caller slows the server. Errors are as in connection.h.
 *
 * Zero is a client with no connection; set `endpoint` and `limits`, and leave the rest. */
struct http_client {
    const struct endpoint *endpoint;
    struct wait_limits limits;
    struct connection *connection;
    llhttp_t parser;
    struct buffer body; /* parsed, and not yet handed on */
    size_t handed_on;
    int status;    /* 0 until the response's head has come */
    bool complete; /* the whole response has come */
    bool reusable;
};

/* Starts an exchange, and abandons any that is unfinished. */
int http_begin(struct http_client *client, struct error *err);

/* Sends more of the request, as it is. Returns 1, or 0 if the server has answered without waiting
 * for the rest, or -1. */
int http_send(struct http_client *client, const void *data, size_t size, struct error *err);

/* The same for a piece of a chunked body, which a `size` of 0 ends. */
int http_send_chunk(struct http_client *client, const void *data, size_t size, struct error *err);

/* Waits for the response's head, and returns its status. May be called again after a deadline. */
int http_receive_status(struct http_client *client, struct error *err);

/* Returns the size of the body's next piece, which is valid until the next call, or 0 at its end.
 * A body that is cut short is an error. */
ssize_t http_receive(struct http_client *client, const char **out, struct error *err);

void http_client_free(struct http_client *client);
