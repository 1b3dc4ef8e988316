#include "services/vm/guest/relay.h"

#include <string.h>

#include "berth/v1/file.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/vm/guest/call.h"
#include "services/vm/guest/dial.h"

/* A method's flag: it takes as long as a command or a transfer does, so only its caller ends it. */
#define OPEN_ENDED 1U

/* How long an agent has for any other method. */
#define ANSWER_MAX_MS 120000

/* A call that is being passed on. */
struct relay {
    struct guest_channel *channel;
    bool admitted;
    struct guest_call *call;
};

static void relay_close(struct relay *relay)
{
    guest_call_drop(&relay->call);
    if (relay->admitted)
        guest_channel_leave(relay->channel);
    guest_channel_drop(&relay->channel);
}

/* Every request of both services has this field. */
static const char *vm_id_of(const ProtobufCMessage *request)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "sandbox_id");
    return *(char *const *)((const char *)request + field->offset);
}

static int relay_open(struct relay *relay, struct rpc_call *call, const ProtobufCMessage *request,
                      struct error *err)
{
    const struct rpc_method *method = rpc_call_method(call);
    struct guest_call_spec spec = {
        .service = rpc_call_service(call),
        .method = method->name,
        .streams_replies = method->server_stream != NULL,
        .deadline_ms = method->flags & OPEN_ENDED ? CLOCK_NEVER : clock_now_ms() + ANSWER_MAX_MS,
        .cancel_fd = rpc_call_cancel_fd(call, err),
    };
    void *context = rpc_call_context(call);
    if (spec.cancel_fd < 0 ||
        guest_relay_find_channel(context, vm_id_of(request), &relay->channel, err) < 0 ||
        guest_channel_admit(relay->channel, err) < 0)
        return -1;
    relay->admitted = true;
    return guest_call_open(relay->channel, &spec, request, &relay->call, err);
}

static int relay_unary(struct rpc_call *call, const ProtobufCMessage *request,
                       ProtobufCMessage *reply, struct error *err)
{
    AUTO(relay_close) struct relay relay = {0};
    ProtobufCMessage *answer;
    if (relay_open(&relay, call, request, err) < 0 ||
        guest_call_finish(relay.call, rpc_call_arena(call), &answer, err) < 0)
        return -1;
    memcpy(reply, answer, answer->descriptor->sizeof_message);
    return 0;
}

int guest_relay_replies(struct guest_call *from, struct rpc_call *call, struct error *err)
{
    for (;;) {
        AUTO(arena_free) struct arena arena = {0};
        ProtobufCMessage *reply;
        int result = guest_call_receive(from, &arena, &reply, err);
        if (result <= 0)
            return result;
        if (rpc_call_send(call, reply, err) < 0)
            return -1;
    }
}

static int relay_replies(struct rpc_call *call, const ProtobufCMessage *request, struct error *err)
{
    AUTO(relay_close) struct relay relay = {0};
    if (relay_open(&relay, call, request, err) < 0)
        return -1;
    return guest_relay_replies(relay.call, call, err);
}

static int relay_requests(struct rpc_call *call, struct error *err)
{
    ProtobufCMessage *request;
    int more = rpc_call_receive(call, &request, err);
    if (more == 0)
        return error_set(err, ERROR_INVALID, "the stream has no message");
    AUTO(relay_close) struct relay relay = {0};
    if (more < 0 || relay_open(&relay, call, request, err) < 0)
        return -1;

    while (more && !guest_call_answered(relay.call)) {
        more = rpc_call_receive(call, &request, err);
        if (more < 0 || guest_call_send(relay.call, more ? request : NULL, err) < 0)
            return -1;
    }
    ProtobufCMessage *reply;
    if (guest_call_finish(relay.call, rpc_call_arena(call), &reply, err) < 0)
        return -1;
    return rpc_call_send(call, reply, err);
}

static const struct rpc_method process_methods[] = {
    RPC_UNARY("Run", relay_unary, .flags = OPEN_ENDED),
    RPC_SERVER_STREAM("Start", relay_replies, .flags = OPEN_ENDED),
    RPC_SERVER_STREAM("Attach", relay_replies, .flags = OPEN_ENDED),
    RPC_UNARY("GetProcess", relay_unary),
    RPC_UNARY("ListProcesses", relay_unary),
    RPC_UNARY("Signal", relay_unary),
    RPC_UNARY("Kill", relay_unary),
    RPC_UNARY("WriteStdin", relay_unary, .flags = OPEN_ENDED),
    RPC_UNARY("Resize", relay_unary),
    RPC_UNARY("GetMetrics", relay_unary),
    {0},
};

static const struct rpc_method file_methods[] = {
    RPC_SERVER_STREAM("ReadFile", relay_replies, .flags = OPEN_ENDED),
    RPC_STREAM("WriteFile", relay_requests, .flags = OPEN_ENDED),
    RPC_UNARY("StatFile", relay_unary),
    RPC_UNARY("ListFiles", relay_unary),
    RPC_UNARY("MakeFolder", relay_unary),
    RPC_UNARY("MoveFile", relay_unary),
    RPC_UNARY("ChangeFile", relay_unary),
    RPC_UNARY("RemoveFile", relay_unary, .flags = OPEN_ENDED),
    RPC_SERVER_STREAM("WatchFiles", relay_replies, .flags = OPEN_ENDED),
    RPC_UNARY("CreateWatcher", relay_unary),
    RPC_UNARY("TakeChanges", relay_unary),
    RPC_UNARY("DeleteWatcher", relay_unary),
    {0},
};

const struct rpc_service guest_process_service = {
    .descriptor = &berth__v1__process_service__descriptor,
    .methods = process_methods,
};

const struct rpc_service guest_file_service = {
    .descriptor = &berth__v1__file_service__descriptor,
    .methods = file_methods,
};
