#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

#include "lib/error/error.h"
#include "lib/http/server.h"

/* JSON responses. */

void reply_json(struct http_request *request, unsigned status, const json_t *value);
void reply_message(struct http_request *request, unsigned status, const ProtobufCMessage *message);

/* For an error in another shape: its status, and the Retry-After that goes with that. */
unsigned reply_status(const struct error *failure);
void reply_advise_retry(struct http_request *request, unsigned status, const struct error *failure);

/* Answers with the status that suits the error's kind. */
void reply_error(struct http_request *request, const struct error *failure);

/* For a status that no kind stands for, such as 405. */
void reply_error_as(struct http_request *request, unsigned status, const struct error *failure);

/* {"error": {"code", "message"}}: a new reference, or NULL when out of memory. */
json_t *reply_error_json(const struct error *failure);
