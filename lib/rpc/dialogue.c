#include "lib/rpc/dialogue.h"

#include <sys/socket.h>

#include "lib/rpc/channel.h"
#include "lib/rpc/frame.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/unix.h"
#include "lib/text/text.h"

#define FAREWELL_MS 200

struct rpc_dialogue {
    struct rpc_channel *channel;
    const ProtobufCMethodDescriptor *method;

    struct rpc_stream *stream; /* NULL on the shortcut, which has the rest */
    struct frames frames;
    int64_t deadline_ms;
    struct arena reply;
};

/* Whatever stands in the way, gRPC will get around it or tell of it. */
static bool take_shortcut(struct rpc_dialogue *dialogue, const char *service)
{
    const char *socket = text_after(channel_target(dialogue->channel), "unix://");
    char text[PATH_MAX];
    struct error ignored;
    if (!socket || !text_format(text, sizeof(text), "%s" FRAME_SOCKET_SUFFIX, socket))
        return false;
    dialogue->frames.fd = unix_connect(text, SOCK_STREAM, &ignored);
    text_format(text, sizeof(text), "/%s/%s", service, dialogue->method->name);
    return dialogue->frames.fd >= 0 && frame_send_text(&dialogue->frames, FRAME_OPENING, text,
                                                       dialogue->deadline_ms, &ignored) == 0;
}

int rpc_dialogue_open(struct rpc_stub stub, const char *method, int64_t timeout_ms,
                      struct rpc_dialogue **out, struct error *err)
{
    AUTO(rpc_dialogue_end) struct rpc_dialogue *dialogue = malloc(sizeof(*dialogue));
    if (!dialogue)
        return error_no_memory(err);
    *dialogue = (struct rpc_dialogue){
        .channel = stub.channel,
        .method = protobuf_c_service_descriptor_get_method_by_name(stub.service, method),
        .frames = {.fd = -1, .stop_fd = -1},
        .deadline_ms = clock_now_ms() + timeout_ms,
    };
    const struct rpc_options options = {.timeout_ms = timeout_ms};
    if (!(dialogue->method && take_shortcut(dialogue, stub.service->name)) &&
        rpc_stream_open(stub, method, &options, &dialogue->stream, err) < 0)
        return -1;
    *out = TAKE(dialogue);
    return 0;
}

static int explain_silence(const struct rpc_dialogue *dialogue, bool late, struct error *err)
{
    const char *server = channel_name(dialogue->channel), *method = dialogue->method->name;
    return late ? error_set(err, ERROR_DEADLINE, "%s did not finish %s in time", server, method)
                : error_set(err, ERROR_UNAVAILABLE, "%s went down during %s", server, method);
}

/* These two return as rpc_stream_receive() does. If the server has ended the call, sending fails,
 * and receiving gives the reason. */
static int ask_by_shortcut(struct rpc_dialogue *dialogue, const ProtobufCMessage *request,
                           void *out_reply, struct error *err)
{
    arena_wipe(&dialogue->reply);
    if (frame_send_message(&dialogue->frames, request, dialogue->deadline_ms, err) < 0 &&
        err->kind != ERROR_UNAVAILABLE && err->kind != ERROR_DEADLINE)
        return -1;
    struct frame frame;
    int received = frame_receive(&dialogue->frames, dialogue->deadline_ms, &frame, err);
    if (received <= 0)
        return explain_silence(dialogue, received < 0 && err->kind == ERROR_DEADLINE, err);
    if (frame.kind == ERROR_NONE)
        return 0;
    if (frame.kind != FRAME_MESSAGE)
        return error_set(err, error_kind_from_code((int)frame.kind), "%.*s", (int)frame.size,
                         frame.data);
    const ProtobufCMessageDescriptor *type = dialogue->method->output;
    *(void **)out_reply = arena_unpack(&dialogue->reply, type, frame.data, frame.size);
    return *(void **)out_reply
               ? 1
               : error_set(err, ERROR_INTERNAL, "the reply is not a %s", type->name);
}

static int ask_by_grpc(struct rpc_dialogue *dialogue, const ProtobufCMessage *request,
                       void *out_reply, struct error *err)
{
    (void)rpc_stream_send(dialogue->stream, request, err);
    return rpc_stream_receive(dialogue->stream, out_reply, err);
}

int rpc_dialogue_ask(struct rpc_dialogue *dialogue, const ProtobufCMessage *request,
                     void *out_reply, struct error *err)
{
    const char *method = dialogue->method->name;
    if (request->descriptor != dialogue->method->input)
        return error_set(err, ERROR_INTERNAL, "%s takes no %s", method, request->descriptor->name);
    int received = dialogue->stream ? ask_by_grpc(dialogue, request, out_reply, err)
                                    : ask_by_shortcut(dialogue, request, out_reply, err);
    if (received == 0)
        return error_set(err, ERROR_INTERNAL, "%s sent no reply to %s",
                         channel_name(dialogue->channel), method);
    return received < 0 ? -1 : 0;
}

void rpc_dialogue_end(struct rpc_dialogue **dialogue)
{
    AUTO(drop_memory) struct rpc_dialogue *ended = TAKE(*dialogue);
    if (!ended)
        return;
    if (ended->stream) {
        /* Or the server would count it as cancelled. */
        rpc_stream_close_send(ended->stream);
        (void)rpc_stream_wait(ended->stream, clock_now_ms() + FAREWELL_MS);
        rpc_stream_drop(&ended->stream);
    }
    frames_close(&ended->frames);
    arena_wipe(&ended->reply);
}
