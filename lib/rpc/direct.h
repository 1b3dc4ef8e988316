#pragma once

#include <sys/queue.h>

#include "lib/rpc/call.h"
#include "lib/rpc/client.h"

/* Private to lib/rpc: unary calls that a process makes on itself, each on its caller's thread. They
 * are checked, intercepted and counted as any other. */

/* A server's offer to take them. */
struct direct_offer {
    struct rpc_server *server;
    const char *target;
    void *context;

    bool stands;
    LIST_ENTRY(direct_offer) link;
    LIST_HEAD(, direct_call) calls;
};

void direct_offer(struct direct_offer *offer);

/* Gives its calls until the deadline, cancels the rest, and waits for their handlers. */
void direct_withdraw(struct direct_offer *offer, int64_t deadline_ms);

/* As rpc_unary(), but returns 1 after a reply, or 0 if this process does not serve the target. */
int direct_unary(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
                 const struct rpc_options *options, struct arena *arena, void *out_reply,
                 struct error *err);
