#include "services/vm/guest/call.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "berth/v1/guest.pb-c.h"
#include "lib/guestwire/wire.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/vm/guest/dial.h"
#include "services/vm/guest/screen.h"
#include "services/vm/guest/version.h"

/* How long a guest may take to accept a connection, or to make room for a request. It covers the
 * pause of a checkpoint. */
#define STALL_MAX_MS 120000

/* How many times the size of the largest frame a reply may take in memory. */
#define DECODED_FACTOR 4

struct guest_call {
    struct guest_channel *channel;
    const ProtobufCMessageDescriptor *reply_type;
    bool streams_replies;
    bool replied;
    const char *newer_field; /* of the request: one that the first agents lack, or NULL */
    int64_t deadline_ms;
    struct wire wire;
};

/* Says whose fault a failure on the wire is. */
static int blame(struct guest_call *call, struct error *err)
{
    if (guest_channel_check(call->channel, err) < 0 || err->kind == ERROR_CANCELLED)
        return -1;
    return error_wrap(err, "the guest's agent");
}

static void limit_stall(struct guest_call *call)
{
    int64_t until_ms = clock_now_ms() + STALL_MAX_MS;
    call->wire.deadline_ms = until_ms < call->deadline_ms ? until_ms : call->deadline_ms;
}

static int send_opening(struct guest_call *call, const struct guest_call_spec *spec,
                        const ProtobufCMessage *request, struct error *err)
{
    char method[128];
    (void)text_format(method, sizeof(method), "%s/%s", spec->service->short_name, spec->method);
    Berth__V1__CallOpening opening = BERTH__V1__CALL_OPENING__INIT;
    opening.version = guest_version_for(request, &call->newer_field);
    opening.channel = guest_channel_id(call->channel);
    opening.method = method;
    return wire_send(&call->wire, WIRE_OPENING, &opening.base, err);
}

int guest_call_open(struct guest_channel *channel, const struct guest_call_spec *spec,
                    const ProtobufCMessage *request, struct guest_call **out, struct error *err)
{
    const ProtobufCMethodDescriptor *method =
        protobuf_c_service_descriptor_get_method_by_name(spec->service, spec->method);
    if (!method)
        return error_set(err, ERROR_INTERNAL, "there is no method %s", spec->method);
    if (guest_channel_check(channel, err) < 0)
        return -1;
    AUTO(guest_call_drop) struct guest_call *call = malloc(sizeof(*call));
    if (!call)
        return error_no_memory(err);
    *call = (struct guest_call){
        .channel = channel,
        .reply_type = method->output,
        .streams_replies = spec->streams_replies,
        .deadline_ms = spec->deadline_ms,
        .wire = wire_on(-1),
    };
    call->wire.cancel_fds[0] = guest_channel_broken_fd(channel);
    call->wire.cancel_fds[1] = spec->cancel_fd;

    limit_stall(call);
    if (guest_channel_dial(channel, &call->wire, err) < 0 ||
        send_opening(call, spec, request, err) < 0)
        return blame(call, err);
    if (guest_call_send(call, request, err) < 0)
        return -1;
    *out = TAKE(call);
    return 0;
}

int guest_call_send(struct guest_call *call, const ProtobufCMessage *request, struct error *err)
{
    limit_stall(call);
    if (wire_send(&call->wire, request ? WIRE_MESSAGE : WIRE_END, request, err) < 0 ||
        wire_flush(&call->wire, err) < 0)
        return blame(call, err);
    return 0;
}

bool guest_call_answered(const struct guest_call *call)
{
    return wire_has_input(&call->wire);
}

static int break_rule(struct guest_call *call, const char *what, struct error *err)
{
    error_record(err, ERROR_INTERNAL, "%s", what);
    return blame(call, err);
}

static int pass_failure(const struct guest_call *call, const Berth__V1__CallStatus *status,
                        struct error *err)
{
    (void)guest_screen_failure(status, err);
    if (err->kind == ERROR_UNSUPPORTED && call->newer_field)
        return error_wrap(err, "%s needs a sandbox that was made since Berth was upgraded",
                          call->newer_field);
    return -1;
}

int guest_call_receive(struct guest_call *call, struct arena *arena, void *out_reply,
                       struct error *err)
{
    size_t limit = call->streams_replies ? WIRE_STREAM_REPLY_MAX : WIRE_REPLY_MAX;
    struct wire_frame frame;
    call->wire.deadline_ms = call->deadline_ms;
    if (wire_receive(&call->wire, limit, &frame, err) < 0)
        return blame(call, err);

    if (frame.type == WIRE_STATUS) {
        const Berth__V1__CallStatus *status =
            guest_screen(&frame, &berth__v1__call_status__descriptor, limit, arena, err);
        if (!status)
            return blame(call, err);
        if (status->code != ERROR_NONE)
            return pass_failure(call, status, err);
        return call->replied ? 0 : break_rule(call, "the call ended with no reply", err);
    }
    if (frame.type != WIRE_MESSAGE || (call->replied && !call->streams_replies))
        return break_rule(call, "a frame is out of place", err);

    ProtobufCMessage *reply =
        guest_screen(&frame, call->reply_type, DECODED_FACTOR * limit, arena, err);
    if (!reply)
        return blame(call, err);
    call->replied = true;
    memcpy(out_reply, &reply, sizeof(void *));
    return 1;
}

int guest_call_finish(struct guest_call *call, struct arena *arena, void *out_reply,
                      struct error *err)
{
    void *none;
    if (guest_call_receive(call, arena, out_reply, err) < 0)
        return -1;
    return guest_call_receive(call, arena, &none, err);
}

int guest_call_split(const struct guest_call *call, struct guest_call **out, struct error *err)
{
    AUTO(guest_call_drop) struct guest_call *second = malloc(sizeof(*second));
    if (!second)
        return error_no_memory(err);
    *second = *call;
    second->wire = wire_on(fcntl(call->wire.fd, F_DUPFD_CLOEXEC, 0));
    if (second->wire.fd < 0)
        return error_errno(err, errno, "copy a socket");
    memcpy(second->wire.cancel_fds, call->wire.cancel_fds, sizeof(call->wire.cancel_fds));
    *out = TAKE(second);
    return 0;
}

void guest_call_abort(const struct guest_call *call)
{
    (void)shutdown(call->wire.fd, SHUT_RDWR);
}

void guest_call_drop(struct guest_call **call)
{
    if (*call)
        wire_close(&(*call)->wire);
    free(TAKE(*call));
}
