#include "berth/v1/port.pb-c.h"
#include "lib/rpc/duplex.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/intercept.h"
#include "services/api/port/exposure.h"
#include "services/api/port/service.h"
#include "services/api/sandbox/route.h"

/* Below route.c's mark for a try that reached the guest. */
#define CONNECT_WAIT_MS 1000

static bool take_request(void *stream, const ProtobufCMessage *request)
{
    struct error ignored;
    if (!request)
        rpc_stream_close_send(stream);
    return request && rpc_stream_send(stream, request, &ignored) == 0;
}

static int send_replies(void *stream, struct rpc_call *call, struct error *err)
{
    ProtobufCMessage *reply;
    int count;
    while ((count = rpc_stream_receive(stream, &reply, err)) > 0) {
        if (rpc_call_send(call, reply, err) < 0)
            return -1;
    }
    return count;
}

static void abort_stream(void *stream)
{
    rpc_stream_cancel(stream);
}

/* Returns once the guest has taken the connection, and the caller has been told. */
static int try_connect(struct route *route, Berth__V1__TunnelRequest first,
                       struct rpc_stream **stream, struct error *err)
{
    struct rpc_stub stub;
    const struct rpc_options options = {.connect_wait_ms = CONNECT_WAIT_MS, .parent = route->call};
    first.sandbox_id = route->machine.id;
    rpc_stream_drop(stream);
    if (machine_stub(rpc_call_context(route->call), &route->machine, rpc_call_service(route->call),
                     &stub, err) < 0 ||
        rpc_stream_open(stub, "Connect", &options, stream, err) < 0)
        return -1;
    /* If the call has been refused already, the receive says why. */
    (void)rpc_stream_send(*stream, &first.base, err);
    ProtobufCMessage *reply;
    int count = rpc_stream_receive(*stream, &reply, err);
    if (count == 0)
        return error_set(err, ERROR_INTERNAL, "the guest did not acknowledge the connection");
    return count < 0 ? -1 : rpc_call_send(route->call, reply, err);
}

static int connect_port(struct rpc_call *call, struct error *err)
{
    Berth__V1__TunnelRequest *first;
    int count = rpc_call_receive(call, &first, err);
    if (count <= 0)
        return count < 0 ? -1 : error_set(err, ERROR_INVALID, "the first message must name a port");
    if (exposure_check_number(first->port, err) < 0)
        return -1;

    AUTO(route_close)
    struct route route = {.call = call,
                          .sandbox_id = arena_strdup(rpc_call_arena(call), first->sandbox_id)};
    if (!route.sandbox_id)
        return error_no_memory(err);
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    do {
        if (route_find(&route, err) < 0)
            return -1;
        if (try_connect(&route, *first, &stream, err) == 0) {
            const struct rpc_duplex duplex = {stream, take_request, send_replies, abort_stream};
            return rpc_call_duplex(call, &duplex, err);
        }
    } while (route_retry(&route, first->data.len == 0, err));
    return -1;
}

const struct rpc_service tunnel_relay = {
    .descriptor = &berth__v1__tunnel_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){RPC_STREAM("Connect", connect_port, .flags = API_SANDBOX_TOKEN),
                                    {0}},
};
