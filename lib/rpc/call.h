#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "lib/rpc/core.h"
#include "lib/rpc/frame.h"
#include "lib/rpc/server.h"

/* Private to lib/rpc: a call being served. */

#define TRAILERS_MAX 8

/* What gRPC hands over for a new call. */
struct arrival {
    grpc_call *core;
    grpc_call_details details;
    grpc_metadata_array metadata;
};

void arrival_free(struct arrival *arrival);

/* A call that we make. Its parent, if it has one, cancels it on ending. gRPC could do that, but
 * then we could not tell it from a stopping server's dropping the call. */
struct outgoing_call {
    grpc_call *core;
    atomic_bool cancelled; /* by this process */
    bool adopted;
    LIST_ENTRY(outgoing_call) link;
};

void outgoing_cancel(struct outgoing_call *outgoing);
void outgoing_adopt(struct outgoing_call *outgoing, struct rpc_call *parent);

/* Safe whether or not the parent has ended. */
void outgoing_release(struct outgoing_call *outgoing);

struct rpc_call {
    struct rpc_server *server;
    void *context;
    struct arrival arrival;           /* with no core in a direct call, or on a shortcut */
    grpc_byte_buffer *packed_request; /* of a direct call, until it is read */
    struct frames *frames;            /* of a call on a shortcut */
    int64_t began_us;
    int64_t deadline_ms;
    struct rpc_identity peer; /* with no role on a Unix socket */

    const struct rpc_service *service;
    const struct rpc_method *method;
    const ProtobufCMethodDescriptor *descriptor;
    ProtobufCMessage *request;
    ProtobufCMessage *reply;
    void *data;
    struct arena arena;

    struct arena message; /* the last one received from a stream */
    bool headers_sent, status_sent;
    grpc_metadata trailers[TRAILERS_MAX + 1];
    size_t trailer_count;

    struct batch closing;
    int core_cancelled;
    atomic_bool cancelled;
    int cancel_fd;
    LIST_HEAD(, outgoing_call) children;
};

/* Takes over `arrival`, and starts to watch for the call's end. call_finish() must follow. */
void call_begin(struct rpc_call *call, struct rpc_server *server, void *context,
                struct arrival arrival);

/* Reads the request, and runs the interceptor or else the handler. */
int call_dispatch(struct rpc_call *call, struct error *err);

/* Sends the status, which is OK if `failure` is NULL, unless one has gone. */
void call_send_status(struct rpc_call *call, const struct error *failure);

/* Does that, waits until the call is over, and frees what it holds. */
void call_finish(struct rpc_call *call, const struct error *failure);

/* Frees what its handler gave it. */
void call_release(struct rpc_call *call);

/* Tells its handler and its children that it is over. */
void call_cancel(struct rpc_call *call);

/* Fills `err` with why a call was cut short, and returns -1. */
int call_cancellation(const struct rpc_call *call, struct error *err);
