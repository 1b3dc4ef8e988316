#pragma once

#include <stdint.h>

#include "lib/http/server.h"
#include "lib/text/id.h"

struct api;
struct rpc_channel;
struct rpc_stream;

/* The front has one address and several doors. A request's Host, headers and path say which one it
 * is for. */
enum door_kind {
    DOOR_NATIVE, /* /v1, and all that is no other's */
    DOOR_E2B,    /* E2B's control plane and volume contents */
    DOOR_ENVD,   /* E2B's in-guest protocol */
    DOOR_PORT,   /* a server in a guest */
    DOOR_COUNT,
};

/* Where E2B's SDKs expect the in-guest protocol. */
#define DOOR_ENVD_PORT 49983

/* What lies behind every door, and outlives it. */
struct door_inside {
    struct api *api;
    struct rpc_channel *self; /* leads to the api's own gRPC services */
};

struct door {
    /* Its `refuse` is never called. Its context is from `open`, or else the struct door_inside. */
    struct http_application application;
    /* Both or neither. `close` comes once no request is left. */
    int (*open)(const struct door_inside *inside, void **out_context, struct error *err);
    void (*close)(void *context);
};

/* The sandbox and port that a request names: by a Host of PORT-ID.DOMAIN, or else by the headers
 * E2b-Sandbox-Id and E2b-Sandbox-Port. Nothing here is proof of anything. */
struct door_address {
    char sandbox_id[ID_SIZE]; /* a valid id, or empty */
    uint16_t port;            /* or zero */
    bool by_host;
};

/* BERTH_DOMAIN as clients write it, so perhaps with ":PORT"; or NULL. */
const char *door_domain(void);

/* Fails if it is set to anything but a name and a port. */
int door_check_domain(struct error *err);

struct door_address door_address(struct http_request *request);

enum door_kind door_choose(struct http_request *request);

/* Has the stream cancelled if the request's client leaves, as by http_on_hangup(). */
void door_cancel_on_hangup(struct http_request *request, struct rpc_stream *stream);
