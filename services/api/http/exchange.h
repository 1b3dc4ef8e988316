#pragma once

#include "lib/http/server.h"
#include "lib/rpc/client.h"
#include "lib/text/buffer.h"
#include "services/api/http/router.h"

/* Private to this folder: one HTTP request, and the gRPC call that it becomes. */

#define FORWARDED_HEADERS_MAX 4

struct exchange {
    struct http_request *http;
    const struct transfer *transfer;
    struct route_match match;

    struct rpc_stub stub;
    const ProtobufCMethodDescriptor *call;
    struct rpc_metadata metadata[FORWARDED_HEADERS_MAX + 1];
    struct buffer body;
    bool body_too_large;
    ProtobufCMessage *request;
    struct rpc_stream *stream;

    /* A reply that was received before the response began, and has not been passed on. */
    ProtobufCMessage *held_reply;
    bool greeted; /* an event stream has sent its first line */
};

/* Carries out one kind of route. A step that fails has its error sent as the response. */
struct transfer {
    /* Runs when the head has arrived. */
    int (*begin)(struct exchange *exchange, struct error *err);
    int (*receive)(struct exchange *exchange, const void *data, size_t size, struct error *err);
    /* Runs when the body has arrived, and responds. */
    int (*finish)(struct exchange *exchange, struct error *err);
};

extern const struct transfer unary_transfer;
extern const struct transfer waiting_transfer;
extern const struct transfer raw_input_transfer;
extern const struct transfer events_transfer;
extern const struct transfer download_transfer;
extern const struct transfer upload_transfer;
extern const struct transfer tunnel_transfer;

/* Makes the empty request and the metadata for `call`, a method of the route's service. */
int exchange_prepare(struct exchange *exchange, struct rpc_channel *channel, const char *call,
                     struct error *err);

void exchange_release(struct exchange *exchange);

/* A `begin` and a `receive` that gather the body, and refuse one that is too large. */
int exchange_expect_small_body(struct exchange *exchange, struct error *err);
int exchange_gather(struct exchange *exchange, const void *data, size_t size, struct error *err);

/* Fills the request from the query, and then the path. */
int exchange_read_url(struct exchange *exchange, struct error *err);

/* Fills the request from the gathered JSON, and then as above. */
int exchange_read_json(struct exchange *exchange, struct error *err);

/* Opens `stream`, in place of any other, and sends the request. The call is cancelled if the client
 * leaves. */
int exchange_open(struct exchange *exchange, struct error *err);

/* Ends the requests on `stream`, and waits for its one reply and its status. */
int exchange_await_reply(struct exchange *exchange, ProtobufCMessage **out, struct error *err);

/* Opens a server stream, and waits up to the deadline for its first message, so that an early
 * failure can be an HTTP error. */
int exchange_open_replies(struct exchange *exchange, int64_t deadline_ms, struct error *err);

/* True if exchange_next_reply() would not wait beyond the deadline. */
bool exchange_reply_ready(struct exchange *exchange, int64_t deadline_ms);

/* As rpc_stream_receive(), starting with that first message. */
int exchange_next_reply(struct exchange *exchange, ProtobufCMessage **out, struct error *err);
