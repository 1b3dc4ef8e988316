#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/db/db.h"
#include "lib/rpc/server.h"

/* Where each sandbox is, so that a node that is taken over gains no other node's secrets. */

int placement_set(struct rpc_call *call, const Berth__V1__PlaceSandboxRequest *request,
                  Berth__V1__Empty *reply, struct error *err);

int placement_forget(struct db *db, const char *sandbox_id, struct error *err);

/* A caller over TCP that does not manage the vault may ask only about the sandboxes that are placed
 * with it. Returns -1 for any other request. */
int placement_check(struct rpc_call *call, const ProtobufCMessage *request, struct error *err);

/* The same, as an interceptor of unary calls. */
int placement_guard(struct rpc_call *call, const ProtobufCMessage *request, ProtobufCMessage *reply,
                    struct error *err);
