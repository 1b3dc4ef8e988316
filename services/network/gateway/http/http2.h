#pragma once

#include <nghttp2/nghttp2.h>

#include "services/network/gateway/exchange.h"
#include "services/network/gateway/io/stream.h"

struct http2;

/* What differs between the two sides of an HTTP/2 connection. */
struct http2_role {
    enum side side;
    uint32_t stream_window;
    /* The peer opens a stream. NULL where it may not. */
    struct exchange *(*on_open)(struct http2 *http2);
    /* A head has arrived whole. A failure resets the stream. */
    int (*on_head)(struct http2 *http2, struct exchange *exchange, struct error *err);
    /* The stream is over, and this side must leave the exchange. `cause` is what went wrong, in
     * case the incoming message has not ended. */
    void (*on_close)(struct http2 *http2, struct exchange *exchange, uint32_t code,
                     const struct error *cause);
};

/* Joins nghttp2's streams to exchanges. A peer may send only as much as was passed on, so a slow
 * reader slows its own stream and no other. */
struct http2 {
    const struct http2_role *role;
    struct stream *stream;
    nghttp2_session *session;
};

int http2_open(struct http2 *http2, const struct http2_role *role, struct stream *stream);
void http2_close(struct http2 *http2);

/* Each fails once the connection is over. */
int http2_receive(struct http2 *http2, struct error *err);
int http2_send(struct http2 *http2, struct error *err);

/* Queues the head of this side's outgoing message, and the rest to follow as it comes. */
int http2_start(struct http2 *http2, struct exchange *exchange);
int http2_send_interim(struct http2 *http2, struct exchange *exchange, const struct head *head);

/* Tells nghttp2 of new bytes to send, and the peer of new room. */
void http2_catch_up(struct http2 *http2, struct exchange *exchange);

/* Resets the stream, and leaves the exchange. */
void http2_reset(struct http2 *http2, struct exchange *exchange, uint32_t code);
