#include "lib/rpc/health.h"

#include "lib/rpc/channel.h"
#include "lib/rpc/standard.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "standard/health.pb-c.h"

#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

/* A server's services are ready together, and the empty name stands for all of them. */
static Grpc__Health__V1__HealthCheckResponse__ServingStatus
status_of(const struct rpc_call *call, const char *name, enum server_state state)
{
    bool known = !*name;
    for (const struct rpc_service *const *service = server_services(call); *service; service++)
        known = known || text_equal((*service)->descriptor->name, name);
    if (!known)
        return STATUS(SERVICE_UNKNOWN);
    return state == SERVER_READY ? STATUS(SERVING) : STATUS(NOT_SERVING);
}

static int check(struct rpc_call *call, const Grpc__Health__V1__HealthCheckRequest *request,
                 Grpc__Health__V1__HealthCheckResponse *reply, struct error *err)
{
    reply->status = status_of(call, request->service, server_state(call));
    if (reply->status == STATUS(SERVICE_UNKNOWN))
        return error_set(err, ERROR_NOT_FOUND, "there is no service %.200s here", request->service);
    return 0;
}

static int watch(struct rpc_call *call, const Grpc__Health__V1__HealthCheckRequest *request,
                 struct error *err)
{
    Grpc__Health__V1__HealthCheckResponse reply = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    for (;;) {
        enum server_state state = server_state(call);
        if (status_of(call, request->service, state) != reply.status) {
            reply.status = status_of(call, request->service, state);
            if (rpc_call_send(call, &reply.base, err) < 0)
                return -1;
        }
        if (state == SERVER_STOPPING)
            return error_set(err, ERROR_UNAVAILABLE, "the server is stopping");
        if (server_wait_for_change(call, state, CLOCK_NEVER, err) < 0)
            return -1;
    }
}

static const struct rpc_method methods[] = {
    RPC_UNARY("Check", check),
    RPC_SERVER_STREAM("Watch", watch),
    {0},
};

const struct rpc_service health_service = {.descriptor = &grpc__health__v1__health__descriptor,
                                           .methods = methods};

int rpc_health_ask(struct rpc_channel *channel, int64_t timeout_ms, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    const struct rpc_stub stub = {channel, health_service.descriptor};
    const Grpc__Health__V1__HealthCheckRequest request =
        GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
    const struct rpc_options options = {.timeout_ms = timeout_ms};
    Grpc__Health__V1__HealthCheckResponse *reply;
    if (rpc_unary(stub, "Check", &request.base, &options, &arena, &reply, err) < 0)
        return -1;
    if (reply->status != STATUS(SERVING))
        return error_set(err, ERROR_UNAVAILABLE, "%s is not ready", channel_name(channel));
    return 0;
}

int rpc_health_check(const char *target, int64_t timeout_ms, struct error *err)
{
    struct rpc_channel *channel;
    if (rpc_channel_new(target, &channel, err) < 0)
        return -1;
    int result = rpc_health_ask(channel, timeout_ms, err);
    rpc_channel_free(channel);
    return result;
}
