#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "lib/error/error.h"
#include "lib/text/id.h"

struct rpc_call;

/* Idempotency-Key. A key belongs to one API key and project, and is remembered for a day. Each
 * function does nothing for a call that has no key. */

/* Writes an id that stands for the call's key. Returns false, and writes nothing, without one. */
bool idempotency_token(const struct rpc_call *call, char out[ID_SIZE]);

/* Refuses a key that was used for another request. */
int idempotency_check(struct rpc_call *call, const ProtobufCMessage *request, struct error *err);

/* Does the same, and sets `*out_earlier` to the reply of an earlier call with this key, if one
 * succeeded. Otherwise the caller makes the change, and then calls idempotency_end(). While the
 * first call is still running, a repeat gets ERROR_CONFLICT. */
int idempotency_begin(struct rpc_call *call, const ProtobufCMessage *request,
                      ProtobufCMessage **out_earlier, struct error *err);

/* `reply` is NULL after a failure, which frees the key for another try. */
void idempotency_end(struct rpc_call *call, const ProtobufCMessage *reply);
