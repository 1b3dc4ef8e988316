#include "services/api/api.h"

#include "berth/v1/common.pb-c.h"

#define CONNECT_WAIT_MS 10000
#define CALL_TIMEOUT_MS 120000
#define LONG_CALL_TIMEOUT_MS (6 * 3600 * 1000L)

int api_call(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
             struct arena *arena, void *out_reply, struct error *err)
{
    const struct rpc_options options = {.timeout_ms = CALL_TIMEOUT_MS,
                                        .connect_wait_ms = CONNECT_WAIT_MS};
    return rpc_unary(stub, method, request, &options, arena, out_reply, err);
}

int api_call_long(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
                  struct arena *arena, void *out_reply, struct error *err)
{
    const struct rpc_options options = {.timeout_ms = LONG_CALL_TIMEOUT_MS,
                                        .connect_wait_ms = CONNECT_WAIT_MS};
    return rpc_unary(stub, method, request, &options, arena, out_reply, err);
}

const ProtobufCMessage *api_empty(void)
{
    static const Berth__V1__Empty empty = BERTH__V1__EMPTY__INIT;
    return &empty.base;
}
