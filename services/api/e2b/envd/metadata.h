#pragma once

#include <jansson.h>

#include "berth/v1/file.pb-c.h"
#include "lib/http/server.h"

/* Reads an upload's X-Metadata-* headers into the empty object `pairs`, and as the attributes of
 * `heading`, which are in the request's arena. */
int metadata_read(struct http_request *request, json_t *pairs, Berth__V1__WriteFileRequest *heading,
                  struct error *err);
