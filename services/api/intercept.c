#include "services/api/intercept.h"

#include <string.h>

#include "lib/text/text.h"
#include "services/api/journal/idempotency.h"
#include "services/api/tenancy/auth.h"
#include "services/api/tenancy/quota.h"

static int change_once(struct rpc_call *call, const ProtobufCMessage *request,
                       ProtobufCMessage *reply, struct error *err)
{
    ProtobufCMessage *earlier = NULL;
    if (idempotency_begin(call, request, &earlier, err) < 0)
        return -1;
    if (earlier) {
        memcpy(reply, earlier, reply->descriptor->sizeof_message);
        return 0;
    }
    int result = rpc_call_proceed(call, err);
    idempotency_end(call, result == 0 ? reply : NULL);
    return result;
}

static int serve(struct rpc_call *call, const ProtobufCMessage *request, ProtobufCMessage *reply,
                 struct error *err)
{
    struct principal *principal = arena_alloc(rpc_call_arena(call), 1, sizeof(*principal));
    if (!principal)
        return error_no_memory(err);
    if (auth_authenticate(call, principal, err) < 0)
        return -1;
    rpc_call_set_data(call, principal);
    if (quota_admit_call(call, err) < 0)
        return -1;

    unsigned flags = rpc_call_method(call)->flags;
    if (flags & API_CHANGE)
        return change_once(call, request, reply, err);
    if ((flags & API_REPEATABLE) && idempotency_check(call, request, err) < 0)
        return -1;
    return rpc_call_proceed(call, err);
}

int api_intercept(struct rpc_call *call, const ProtobufCMessage *request, ProtobufCMessage *reply,
                  struct error *err)
{
    if (serve(call, request, reply, err) == 0)
        return 0;
    if (err->kind == ERROR_EXHAUSTED) {
        char seconds[16];
        unsigned wait = error_retry_seconds(err);
        text_format(seconds, sizeof(seconds), "%u", wait ? wait : 1);
        rpc_call_add_trailer(call, "retry-after", seconds);
    }
    return -1;
}
