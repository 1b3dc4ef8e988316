#pragma once

#include <stddef.h>

#include "services/api/http/routes.h"

struct buffer;

#define ROUTE_PARAMETERS_MAX 4

/* A {name} in a route's path, and what stood in its place, with its escapes. */
struct route_parameter {
    char name[64];
    const char *value;
    size_t length;
};

struct route_match {
    const struct native_route *route;
    struct route_parameter parameters[ROUTE_PARAMETERS_MAX];
    size_t parameter_count;
};

/* Takes the path as it was sent, so that an escaped '/' or ':' is only ever part of a value. */
bool router_match(const char *method, const char *path, struct route_match *out);

/* Appends the methods that `path` has routes for, as the Allow header lists them. */
void router_allowed_methods(const char *path, struct buffer *out);

/* True unless the method is GET or DELETE. */
bool route_has_body(const struct native_route *route);

/* Describes the route's `call` or `events_call`. */
const ProtobufCMethodDescriptor *route_describe(const struct native_route *route, const char *call);
