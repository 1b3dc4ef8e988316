#pragma once

#include "lib/rpc/server.h"

/* Flags for the api's methods: how an Idempotency-Key is honoured, and which tokens will do. */
enum {
    /* A change that must not run twice: a repeat gets the first call's reply. */
    API_CHANGE = 1 << 0,
    /* A change that recognises a repeat by itself, through idempotency_token(). */
    API_REPEATABLE = 1 << 1,
    /* Takes a token in place of a key, and so must ask auth_reaches(), as route_find() does. All of
     * ProcessService and FileService take a sandbox's token without the flag. */
    API_SANDBOX_TOKEN = 1 << 2,
    API_VOLUME_TOKEN = 1 << 3,
};

/* The interceptor of each of the api's services. It authenticates the caller, whom the handler gets
 * from auth_principal(). */
int api_intercept(struct rpc_call *call, const ProtobufCMessage *request, ProtobufCMessage *reply,
                  struct error *err);
