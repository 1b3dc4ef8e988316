#include "services/api/e2b/envd/call.h"

#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/http/door.h"
#include "services/api/http/reply.h"

int envd_gone(struct envd_call *call, struct error *err)
{
    call->is_gone = true;
    return error_set(err, ERROR_UNAVAILABLE, "The sandbox was not found");
}

bool envd_has_stopped(const struct envd_call *call, bool or_wakes)
{
    AUTO(arena_free) struct arena arena = {0};
    struct e2b_access now;
    struct error err;
    if (e2b_access_find(call->api, call->access.sandbox_id, &arena, &now, &err) < 0)
        return err.kind == ERROR_NOT_FOUND;
    return now.asleep && (or_wakes || !now.wakes);
}

/* The api has one code for a missing file and a missing sandbox, so the sandbox is looked up. */
static int explain(struct envd_call *call, struct error *err)
{
    switch (err->kind) {
    case ERROR_INVALID:
        if (text_after(err->message, "the sandbox has no user "))
            err->kind = ERROR_UNAUTHENTICATED;
        return -1;
    case ERROR_NOT_FOUND:
    case ERROR_PRECONDITION:
    case ERROR_UNAUTHENTICATED:
    case ERROR_UNAVAILABLE:
        return envd_has_stopped(call, false) ? envd_gone(call, err) : -1;
    default:
        return -1;
    }
}

int envd_open(struct envd_call *call, const ProtobufCServiceDescriptor *service, const char *method,
              const ProtobufCMessage *request, struct error *err)
{
    http_on_hangup(call->http, NULL, NULL);
    rpc_stream_drop(&call->stream);
    const struct rpc_metadata metadata[] = {{"authorization", call->access.authorization}, {0}};
    const struct rpc_options options = {.metadata = metadata};
    if (rpc_stream_open((struct rpc_stub){call->self, service}, method, &options, &call->stream,
                        err) < 0)
        return -1;
    door_cancel_on_hangup(call->http, call->stream);
    /* If the call has been refused already, the next receive says why. */
    (void)rpc_stream_send(call->stream, request, err);
    return 0;
}

int envd_receive(struct envd_call *call, void *out_reply, struct error *err)
{
    if (call->deadline_ms &&
        (clock_now_ms() >= call->deadline_ms || !rpc_stream_wait(call->stream, call->deadline_ms)))
        return error_set(err, ERROR_DEADLINE, "the call's timeout has passed");
    int count = rpc_stream_receive(call->stream, out_reply, err);
    return count < 0 ? explain(call, err) : count;
}

int envd_await(struct envd_call *call, void *out_reply, struct error *err)
{
    rpc_stream_close_send(call->stream);
    ProtobufCMessage *other;
    int first = envd_receive(call, out_reply ?: (void *)&other, err);
    int second = first > 0 ? envd_receive(call, &other, err) : first;
    if (second < 0)
        return -1;
    if (first == 0 || second > 0)
        return error_set(err, ERROR_INTERNAL, "a call did not give one reply");
    return 0;
}

int envd_ask(struct envd_call *call, const ProtobufCServiceDescriptor *service, const char *method,
             const ProtobufCMessage *request, void *out_reply, struct error *err)
{
    return envd_open(call, service, method, request, err) < 0 ? -1
                                                              : envd_await(call, out_reply, err);
}

void envd_respond(struct envd_call *call, unsigned status, json_t *value)
{
    reply_json(call->http, status, value);
    json_decref(value);
}

void envd_refuse(struct envd_call *call, const struct error *failure)
{
    unsigned status = failure->kind == ERROR_UNAVAILABLE ? 502 : reply_status(failure);
    char message[ERROR_MESSAGE_MAX];
    TEXT_COPY(message, failure->message);
    text_make_utf8(message);
    reply_advise_retry(call->http, status, failure);
    envd_respond(call, status, json_pack("{si ss}", "code", (int)status, "message", message));
}

ProtobufCBinaryData envd_bytes(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}
