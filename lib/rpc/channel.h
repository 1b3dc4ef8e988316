#pragma once

#include "lib/rpc/client.h"
#include "lib/rpc/core.h"

/* Private to lib/rpc. */

/* What errors call the server, as in "the vm service". */
const char *channel_name(const struct rpc_channel *channel);

const char *channel_target(const struct rpc_channel *channel);

/* When a call must be connected, and when it must be over. */
struct channel_deadlines {
    int64_t connect_ms;
    int64_t call_ms;
};

/* One of the gRPC channels that an rpc_channel goes through. A call holds the one that it was made
 * on: if that were destroyed before the call had started, gRPC would leave it to its deadline. */
struct link;

/* Accepts NULL. */
void link_release(struct link *link);

/* Makes a call on a live connection. It tries to connect at least once, and again until the first
 * deadline, or until `parent`, which may be NULL, is cancelled. */
int channel_create_call(struct rpc_channel *channel, const char *path,
                        const struct rpc_call *parent, struct channel_deadlines deadlines,
                        grpc_call **out, struct link **out_link, struct error *err);
