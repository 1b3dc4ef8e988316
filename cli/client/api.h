#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/error/error.h"

struct buffer;
struct connection;

/* A client of the public HTTP API. Use from one thread at a time.
 *
 * A route is a method and a path under /v1, such as "POST /sandboxes/{sandbox_id}:fork". Fields of
 * the request fill the path; its other fields are the JSON body of a POST, PUT or PATCH, and
 * otherwise the query. The request may be NULL. The API's errors keep their kind and message. */
struct api;

/* Reads the settings (see settings.h). Connects at the first call. */
int api_open(struct api **out, struct error *err);

/* Accepts NULL. */
void api_close(struct api *api);

/* How long a call may take. A zero means "not at all", but for `timeout_ms`. */
struct api_limits {
    int64_t timeout_ms;     /* for each exchange; zero means no limit */
    int64_t first_retry_ms; /* to go on trying an API that this client has never reached */
    int64_t lost_retry_ms;  /* the same, once it has */
    int64_t busy_retry_ms;  /* to go on trying while the API answers "unavailable" */
    int cancel_fd;          /* once readable, it ends calls with ERROR_CANCELLED; or -1 */
};

/* The client's own, which the caller may change between calls. */
struct api_limits *api_limits(struct api *api);

/* Returns the reply, a new reference, or NULL. A change carries an Idempotency-Key, so trying again
 * is safe. One that takes long reports its operation's progress on standard error. */
json_t *api_call(struct api *api, const char *route, const ProtobufCMessage *request,
                 struct error *err);

/* Returns the items of all the pages of a list, a new array, or NULL. */
json_t *api_list(struct api *api, const char *route, const ProtobufCMessage *request,
                 struct error *err);

/* True if `err` is no answer from the API, but a failure to reach it or a lost connection. */
bool api_was_unreachable(const struct error *err);

/* After a call has failed: true if the reply to any of its tries was lost. */
bool api_may_have_acted(const struct api *api);

/* For streams, and whatever else the calls above cannot do. */
struct api_request {
    const char *route;
    const ProtobufCMessage *message;
    const char *headers;         /* optional: whole lines, each ending in CRLF */
    const char *idempotency_key; /* optional */
    bool keyless;                /* a change that is safe to repeat as it is */
    /* Optional. Sends the body through api_upload(), and puts the message in the query. Such a
     * request is not tried again once this has been called. */
    int (*upload)(struct api *api, void *context, struct error *err);
    void *context;
};

/* As api_call(). */
json_t *api_send(struct api *api, const struct api_request *request, struct error *err);

/* The same, but stops at the start of a successful reply, whose body api_receive() then gives. */
int api_start(struct api *api, const struct api_request *request, struct error *err);

/* For a request that asks for another protocol. Returns the connection, which `api` still owns, and
 * appends what has come on it already to `early`; or NULL. */
struct connection *api_upgrade(struct api *api, const struct api_request *request,
                               struct buffer *early, struct error *err);

/* Returns the size of the body's next piece, valid until the next call; 0 at its end; or -1. */
ssize_t api_receive(struct api *api, const char **out, struct error *err);

/* Fails, with the API's reason, if it refuses the body before its end. */
int api_upload(struct api *api, const void *data, size_t size, struct error *err);

/* Fills `err` from the API's {"code", "message"}, and returns -1. */
int api_error_from_json(const json_t *error, struct error *err);

/* Waits before another try, for longer as `failing_since_ms` recedes. Fails only if cancelled. */
int api_back_off(struct api *api, int64_t failing_since_ms, struct error *err);
