#pragma once

#include "lib/rpc/client.h"

/* A two-way stream in which each request has one reply. It takes the server's shortcut (see
 * `struct rpc_service`) where there is one, and is otherwise a gRPC stream. For one thread. */
struct rpc_dialogue;

/* All of it must be over within `timeout_ms`. */
int rpc_dialogue_open(struct rpc_stub stub, const char *method, int64_t timeout_ms,
                      struct rpc_dialogue **out, struct error *err);

/* `*out_reply` lasts until the dialogue is next used, and is then wiped. After a failure it can
 * only be ended. */
int rpc_dialogue_ask(struct rpc_dialogue *dialogue, const ProtobufCMessage *request,
                     void *out_reply, struct error *err);

/* Frees it and clears `*dialogue`, which may be NULL. Suits AUTO. */
void rpc_dialogue_end(struct rpc_dialogue **dialogue);
