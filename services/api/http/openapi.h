#pragma once

#include "lib/error/error.h"

struct buffer;

/* Appends the OpenAPI 3.1 document, made from the routes, the protos and their comments. Fails if
 * a route names a call or a field that does not exist. */
int openapi_write(struct buffer *out, struct error *err);
