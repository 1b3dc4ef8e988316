#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

struct buffer;

/* An HTTP/1.1 server on libmicrohttpd. Each connection has a thread, so a handler may block, and
 * one that does holds its client back. Bodies stream in both directions. */
struct http_server;

/* One request. Use it only from its handlers. */
struct http_request;

struct http_limits {
    unsigned connections; /* one more is closed at once */
    size_t head_bytes;    /* the request line and headers; at most 32 KiB */
    /* For a whole request to arrive, from when the connection opened or the last one ended. */
    int64_t request_ms;
    /* For a client to take no bytes of a response, or to send none of a streamed body. */
    unsigned stall_seconds;
};

/* A request's handlers run in this order, on one thread. Once one of them has responded, only
 * `release` follows; if that was before the body's end, the connection is closed after it. */
struct http_application {
    void *context;
    /* Runs in place of all the rest for a request that is malformed, and must respond. */
    void (*refuse)(struct http_request *request, unsigned status, const char *reason);
    /* The head has arrived. Returns the `state` for the others; NULL if it keeps none and has
     * responded. */
    void *(*begin)(struct http_request *request, void *context);
    void (*receive)(void *state, const void *data, size_t size);
    /* The whole body has arrived. Must respond. */
    void (*finish)(void *state);
    /* The response has gone, or the connection has. */
    void (*release)(void *state);
};

/* Listens on "HOST:PORT", "[IPV6]:PORT" or ":PORT". Copies `limits` and `application`. */
int http_server_start(const char *address, const struct http_limits *limits,
                      const struct http_application *application, struct http_server **out,
                      struct error *err);

/* The paths of PEM files, which are read again whenever they change. */
struct http_tls {
    const char *certificate; /* the server's own first, then those that it rests on */
    const char *key;
};

/* The same, and serves TLS too on that one port. The limit on connections holds for each of the
 * two. Borrows the paths. There is no TLS if they are NULL, or `tls` is. */
int http_server_start_tls(const char *address, const struct http_tls *tls,
                          const struct http_limits *limits,
                          const struct http_application *application, struct http_server **out,
                          struct error *err);

uint16_t http_server_port(const struct http_server *server);

/* Closes every connection and waits for its handlers. Accepts NULL. */
void http_server_stop(struct http_server *server);

/* From `begin`, which returns the result: gives the request to another application for good. */
void *http_hand_over(struct http_request *request, const struct http_application *application);

/* Wiped and freed after `release`. */
struct arena *http_arena(struct http_request *request);

const char *http_method(const struct http_request *request);

/* These two are as the client sent them, with their escapes: see uri.h. */
const char *http_path(const struct http_request *request);
const char *http_query(const struct http_request *request);

/* The header's value, with repeats joined by ", "; or NULL. */
const char *http_header(struct http_request *request, const char *name);

/* True if the header is a list that has `item`, in any case and with any parameters. */
bool http_header_has(struct http_request *request, const char *name, const char *item);

/* Calls `visit` for each header line, in order. */
void http_each_header(struct http_request *request,
                      void (*visit)(void *context, const char *name, const char *value),
                      void *context);

bool http_is_tls(const struct http_request *request);

/* True if the client's address is a loopback one, or the very one that it dialled. */
bool http_is_local(const struct http_request *request);

/* What Content-Length promises, or zero without one. */
uint64_t http_declared_size(const struct http_request *request);

/* Lets the body take any time to arrive, so long as it does not stall. Call it from `begin`. */
void http_allow_long_body(struct http_request *request);

/* Has `cancel` called, on another thread, if the client closes its end or the server stops. It must
 * not block. Once this has been called again with NULL, or `release` has begun, it never runs. */
void http_on_hangup(struct http_request *request, void (*cancel)(void *), void *argument);

/* Adds a header to the response to come. Copies both. */
void http_add_header(struct http_request *request, const char *name, const char *value);

/* Copies `body`. */
void http_respond(struct http_request *request, unsigned status, const char *content_type,
                  const void *body, size_t size);

/* Appends the next part of a body to `out`, waiting for it if need be. Returns 1 if more may
 * follow, 0 at the end, or -1 to break the connection so that the client sees a body cut short. */
typedef int (*http_producer)(void *state, struct buffer *out);

/* Answers 200 with a body of unknown length. Call it from `finish`. */
void http_respond_stream(struct http_request *request, const char *content_type,
                         http_producer produce);

#define HTTP_SIZE_UNKNOWN UINT64_MAX

/* The same with any status, and no Content-Type of its own. A body that turns out shorter than
 * `size` breaks the connection, and one that is longer is cut. */
void http_respond_stream_as(struct http_request *request, unsigned status, uint64_t size,
                            http_producer produce);

/* From `finish`: answers 101 at once. The handler then has the connection (see raw.h), which is
 * closed when it returns. */
int http_respond_upgrade(struct http_request *request, struct error *err);
