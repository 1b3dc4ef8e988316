#pragma once

#include "lib/rpc/server.h"

/* A bidirectional call whose two directions must never wait for each other. */
struct rpc_duplex {
    void *context;
    /* Gets each request, on a thread of its own, and NULL after the last. Returns false if it wants
     * no more. */
    bool (*take_request)(void *context, const ProtobufCMessage *request);
    /* Sends every reply, on the handler's thread. Its result is the call's. */
    int (*send_replies)(void *context, struct rpc_call *call, struct error *err);
    /* Makes both of those return. It may be called twice, and from either thread. */
    void (*abort)(void *context);
};

/* The rest of a handler, which must return the result: the caller has had it as the status. */
int rpc_call_duplex(struct rpc_call *call, const struct rpc_duplex *duplex, struct error *err);
