#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "lib/error/error.h"

struct buffer;

/* Turns a route, such as "POST /sandboxes/{sandbox_id}:fork", and a request into HTTP. */

/* Anything but a GET. */
bool route_is_change(const char *route);

/* POST, PUT and PATCH. */
bool route_takes_body(const char *route);

/* The request's fields that differ from their defaults: a new object, or NULL when out of memory.
 * Leaving defaults out keeps a later `berth` working with an earlier API. Accepts NULL. */
json_t *route_fields(const ProtobufCMessage *request);

/* Appends the route's method and path, under `prefix` and "/v1". Each {name} in it is filled from
 * `fields`, which loses that member. */
int route_write_path(const char *route, const char *prefix, json_t *fields, struct buffer *out,
                     struct error *err);

/* Appends `fields` as a query. */
void route_write_query(json_t *fields, struct buffer *out);
