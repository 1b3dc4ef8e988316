#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* How a route's request and response travel. In each, the path and query fill the call's request
 * by field name. */
enum route_kind {
    /* A unary call, with JSON both ways. */
    ROUTE_JSON,
    /* The same, answered with 201. */
    ROUTE_CREATE,
    /* A unary call that lasts as long as a guest likes, and so ends if the client leaves. */
    ROUTE_WAIT,
    /* As ROUTE_WAIT, but an application/octet-stream body fills `data`, in as many calls as it
     * takes. Only the last has `close`. */
    ROUTE_INPUT,
    /* A server stream, as server-sent events. */
    ROUTE_EVENTS,
    /* A server stream whose messages' `data` is the response. */
    ROUTE_DOWNLOAD,
    /* A client stream whose messages' `data` is the request's body. */
    ROUTE_UPLOAD,
    /* TunnelService.Connect, on the connection itself after an upgrade. */
    ROUTE_TUNNEL,
};

struct native_route {
    const char *method;
    /* Each {name} is a field of the request, and matches up to a '/' or ':'. */
    const char *path;
    const ProtobufCServiceDescriptor *service;
    const char *call;
    enum route_kind kind;
    /* Optional. The server stream that is called instead for "Accept: text/event-stream". */
    const char *events_call;
};

/* The HTTP API, and the source of /openapi.json. Ends with {0}. */
extern const struct native_route routes[];
