#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "lib/guestwire/wire.h"
#include "lib/rpc/server.h"
#include "services/vm/guest/channel.h"

/* The side of a channel that the rest of this folder uses. */

/* How many relayed calls one VM may have in progress. */
#define GUEST_CALLS_MAX 512
/* Tunnels are counted apart, so that the visitors of a public port cannot keep its owner out. */
#define GUEST_TUNNELS_MAX 256
/* Of both kinds for all VMs, which leaves the server room for calls such as Destroy. */
#define GUEST_NODE_CALLS_MAX (RPC_CALLS_MAX - 512)
/* The last of those are not given to tunnels. */
#define GUEST_NODE_TUNNELS_MAX (GUEST_NODE_CALLS_MAX - 512)

/* A channel to an agent at any address. A NULL `namespace_path` means this thread's namespace. */
int guest_channel_open_at(const char *namespace_path, const struct sockaddr_in *address,
                          struct guest_channel **out, struct error *err);

uint64_t guest_channel_id(const struct guest_channel *channel);

/* Readable once the channel is broken. The channel owns it. */
int guest_channel_broken_fd(const struct guest_channel *channel);

/* Fails, with the reason, if the channel is broken. Otherwise leaves `err` alone. */
int guest_channel_check(struct guest_channel *channel, struct error *err);

/* Gives `wire` a new connection, within its deadline. A refusal is ERROR_UNAVAILABLE. */
int guest_channel_dial(struct guest_channel *channel, struct wire *wire, struct error *err);

/* Counts a relayed call in, or fails with ERROR_EXHAUSTED; and counts it out. */
int guest_channel_admit(struct guest_channel *channel, struct error *err);
void guest_channel_leave(struct guest_channel *channel);

/* The same for a tunnel. */
int guest_channel_admit_tunnel(struct guest_channel *channel, struct error *err);
void guest_channel_leave_tunnel(struct guest_channel *channel);
