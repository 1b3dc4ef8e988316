#pragma once

#include <jansson.h>

#include "lib/http/server.h"
#include "lib/rpc/client.h"
#include "services/api/e2b/access.h"

/* Private to this folder: one request, and the calls on the api that it becomes. */

#define ENVD_PROCESSES (&berth__v1__process_service__descriptor)
#define ENVD_FILES (&berth__v1__file_service__descriptor)

struct envd_call {
    struct http_request *http;
    struct arena *arena;
    const struct api *api;
    struct rpc_channel *self;
    const struct envd_steps *steps;
    void *state; /* of the steps */

    struct e2b_access access;
    char *user;   /* empty for the sandbox's own */
    bool is_gone; /* the sandbox is deleted, or asleep with nothing to wake it */

    int64_t timeout_ms;  /* what the client allows, or zero */
    int64_t deadline_ms; /* when that is over, or zero */
    struct rpc_stream *stream;
};

/* Carries out one kind of request. All but `finish` are optional. */
struct envd_steps {
    int (*begin)(struct envd_call *call, struct error *err);
    int (*receive)(struct envd_call *call, const void *data, size_t size, struct error *err);
    /* Runs when the body has arrived, and responds. */
    int (*finish)(struct envd_call *call, struct error *err);
    /* Responds to a failure of the last two, in place of envd_refuse(). */
    void (*fail)(struct envd_call *call, const struct error *failure);
    /* Runs if `state` is set. */
    void (*release)(struct envd_call *call);
};

/* In the failures of these, a sandbox that is gone and an unknown user are as E2B reports them. */

/* Opens `stream`, in place of any other, and sends the request. The call is cancelled if the client
 * leaves. */
int envd_open(struct envd_call *call, const ProtobufCServiceDescriptor *service, const char *method,
              const ProtobufCMessage *request, struct error *err);

/* As rpc_stream_receive(), within the deadline. */
int envd_receive(struct envd_call *call, void *out_reply, struct error *err);

/* Ends the requests on `stream`, and waits for its one reply, which lasts until the next call.
 * `out_reply` may be NULL. */
int envd_await(struct envd_call *call, void *out_reply, struct error *err);

/* envd_open() and envd_await(). */
int envd_ask(struct envd_call *call, const ProtobufCServiceDescriptor *service, const char *method,
             const ProtobufCMessage *request, void *out_reply, struct error *err);

/* Sets `is_gone`, and returns -1 with the words by which E2B's SDKs know that case. */
int envd_gone(struct envd_call *call, struct error *err);

/* True if the sandbox is now deleted, or is asleep and either `or_wakes` or no call wakes it. */
bool envd_has_stopped(const struct envd_call *call, bool or_wakes);

/* Responds with {"code": STATUS, "message"}. */
void envd_refuse(struct envd_call *call, const struct error *failure);

/* Responds with a JSON value, and takes its reference. */
void envd_respond(struct envd_call *call, unsigned status, json_t *value);

/* Borrows `text`. */
ProtobufCBinaryData envd_bytes(const char *text);
