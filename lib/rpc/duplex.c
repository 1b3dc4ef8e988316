#include "lib/rpc/duplex.h"

#include "lib/rpc/call.h"
#include "lib/sys/thread.h"

struct pump {
    struct rpc_call *call;
    const struct rpc_duplex *duplex;
};

static void *pump_requests(void *argument)
{
    const struct pump *pump = argument;
    const struct rpc_duplex *duplex = pump->duplex;
    struct error ignored;
    ProtobufCMessage *request;
    int more;
    while ((more = rpc_call_receive(pump->call, &request, &ignored)) > 0) {
        if (!duplex->take_request(duplex->context, request))
            return NULL;
    }
    if (more < 0)
        duplex->abort(duplex->context);
    else
        (void)duplex->take_request(duplex->context, NULL);
    return NULL;
}

int rpc_call_duplex(struct rpc_call *call, const struct rpc_duplex *duplex, struct error *err)
{
    struct pump pump = {call, duplex};
    pthread_t thread;
    if (thread_start(pump_requests, &pump, &thread, err) < 0)
        return -1;
    int result = duplex->send_replies(duplex->context, call, err);
    /* Only the status ends a receive. The abort comes first, so that the end which that makes up is
     * not passed on as the caller's own. */
    duplex->abort(duplex->context);
    call_send_status(call, result < 0 ? err : NULL);
    pthread_join(thread, NULL);
    return result;
}
