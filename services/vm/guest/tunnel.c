#include "services/vm/guest/tunnel.h"

#include "berth/v1/port.pb-c.h"
#include "lib/rpc/duplex.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/vm/guest/call.h"
#include "services/vm/guest/dial.h"
#include "services/vm/guest/relay.h"

struct tunnel {
    struct guest_channel *channel;
    bool admitted;
    struct guest_call *replies, *requests;
};

static void drop_tunnel(struct tunnel *tunnel)
{
    guest_call_drop(&tunnel->requests);
    guest_call_drop(&tunnel->replies);
    if (tunnel->admitted)
        guest_channel_leave_tunnel(tunnel->channel);
    guest_channel_drop(&tunnel->channel);
}

static bool take_request(void *context, const ProtobufCMessage *request)
{
    const struct tunnel *tunnel = context;
    struct error err;
    if (guest_call_send(tunnel->requests, request, &err) == 0)
        return true;
    /* Any other failure reaches the replies by itself, after those that are on their way. */
    if (err.kind == ERROR_DEADLINE)
        guest_call_abort(tunnel->requests);
    return false;
}

static int send_replies(void *context, struct rpc_call *call, struct error *err)
{
    const struct tunnel *tunnel = context;
    return guest_relay_replies(tunnel->replies, call, err);
}

static void abort_tunnel(void *context)
{
    const struct tunnel *tunnel = context;
    guest_call_abort(tunnel->requests);
}

static int connect_port(struct rpc_call *call, struct error *err)
{
    Berth__V1__TunnelRequest *first;
    int count = rpc_call_receive(call, &first, err);
    if (count <= 0)
        return count < 0 ? -1 : error_set(err, ERROR_INVALID, "the first message must name a port");

    const struct guest_call_spec spec = {.service = rpc_call_service(call),
                                         .method = "Connect",
                                         .streams_replies = true,
                                         .deadline_ms = CLOCK_NEVER,
                                         .cancel_fd = rpc_call_cancel_fd(call, err)};
    AUTO(drop_tunnel) struct tunnel tunnel = {0};
    if (spec.cancel_fd < 0 ||
        guest_relay_find_channel(rpc_call_context(call), first->sandbox_id, &tunnel.channel, err) <
            0 ||
        guest_channel_admit_tunnel(tunnel.channel, err) < 0)
        return -1;
    tunnel.admitted = true;
    if (guest_call_open(tunnel.channel, &spec, &first->base, &tunnel.replies, err) < 0 ||
        guest_call_split(tunnel.replies, &tunnel.requests, err) < 0)
        return -1;
    const struct rpc_duplex duplex = {&tunnel, take_request, send_replies, abort_tunnel};
    return rpc_call_duplex(call, &duplex, err);
}

const struct rpc_service guest_tunnel_service = {
    .descriptor = &berth__v1__tunnel_service__descriptor,
    .methods = (const struct rpc_method[]){RPC_STREAM("Connect", connect_port), {0}},
};
