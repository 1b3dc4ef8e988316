#include "lib/rpc/call.h"

#include <errno.h>
#include <grpc/byte_buffer.h>
#include <sys/eventfd.h>

#include "lib/fault/fault.h"
#include "lib/log/log.h"
#include "lib/rpc/validate.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define SHORTCUT_SEND_TIMEOUT_MS 10000

/* Guards each call's `cancel_fd` and `children`. There is one for all, as a child may outlive its
 * parent. */
static pthread_mutex_t cancel_lock = PTHREAD_MUTEX_INITIALIZER;

void outgoing_cancel(struct outgoing_call *outgoing)
{
    outgoing->cancelled = true;
    grpc_call_cancel(outgoing->core, NULL);
}

void outgoing_adopt(struct outgoing_call *outgoing, struct rpc_call *parent)
{
    LOCKED(&cancel_lock);
    outgoing->adopted = !parent->cancelled;
    if (outgoing->adopted)
        LIST_INSERT_HEAD(&parent->children, outgoing, link);
    else
        outgoing_cancel(outgoing);
}

void outgoing_release(struct outgoing_call *outgoing)
{
    pthread_mutex_lock(&cancel_lock);
    if (outgoing->adopted)
        LIST_REMOVE(outgoing, link);
    pthread_mutex_unlock(&cancel_lock);
    if (outgoing->core)
        grpc_call_unref(outgoing->core);
}

void arrival_free(struct arrival *arrival)
{
    if (arrival->core)
        grpc_call_unref(arrival->core);
    grpc_call_details_destroy(&arrival->details);
    grpc_metadata_array_destroy(&arrival->metadata);
}

void call_cancel(struct rpc_call *call)
{
    LOCKED(&cancel_lock);
    call->cancelled = true;
    if (call->cancel_fd >= 0)
        (void)eventfd_write(call->cancel_fd, 1);
    for (struct outgoing_call *at = LIST_FIRST(&call->children); at; at = LIST_NEXT(at, link)) {
        at->adopted = false;
        outgoing_cancel(at);
    }
    LIST_INIT(&call->children);
}

/* A call that closes before its handler has returned can only have been cut short. */
static void on_closed(void *owner, bool ok)
{
    struct rpc_call *call = owner;
    call_cancel(call);
    batch_finish(&call->closing, ok);
}

void call_begin(struct rpc_call *call, struct rpc_server *server, void *context,
                struct arrival arrival)
{
    *call = (struct rpc_call){
        .server = server,
        .context = context,
        .arrival = arrival,
        .began_us = clock_now_us(),
        .deadline_ms = core_deadline(arrival.details.deadline),
        .closing = {.on_done = on_closed, .owner = call},
        .cancel_fd = -1,
    };
    const grpc_op op = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                        .data.recv_close_on_server = {&call->core_cancelled}};
    batch_start(&call->closing, call->arrival.core, &op, 1);
}

int call_cancellation(const struct rpc_call *call, struct error *err)
{
    if (clock_now_ms() >= call->deadline_ms)
        return error_set(err, ERROR_DEADLINE, "the call's deadline has passed");
    return error_set(err, ERROR_CANCELLED, "the call was cancelled");
}

static int receive_into(struct rpc_call *call, struct arena *arena, void *out_message,
                        struct error *err)
{
    grpc_byte_buffer *incoming = TAKE(call->packed_request);
    const grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&incoming}};
    bool ok = incoming || batch_run(call->arrival.core, &op, 1);
    if (incoming) {
        if (core_unpack_request(&incoming, call->descriptor->input, arena, out_message, err) < 0)
            return -1;
        return 1;
    }
    /* The news of a cancellation may come later than the missing message that it causes. */
    if (!ok || grpc_call_failed_before_recv_message(call->arrival.core) || call->cancelled)
        return call_cancellation(call, err);
    return 0;
}

static int receive_by_shortcut(struct rpc_call *call, void *out_message, struct error *err)
{
    struct frame frame;
    int received = frame_receive(call->frames, CLOCK_NEVER, &frame, err);
    if (received <= 0)
        return received;
    if (frame.kind != FRAME_MESSAGE)
        return error_set(err, ERROR_INVALID, "a frame is not a message");
    if (validate_unpack(&call->message, call->descriptor->input, frame.data, frame.size,
                        out_message, err) < 0)
        return -1;
    return 1;
}

int rpc_call_receive(struct rpc_call *call, void *out_message, struct error *err)
{
    arena_free(&call->message);
    return call->frames ? receive_by_shortcut(call, out_message, err)
                        : receive_into(call, &call->message, out_message, err);
}

/* Sends the headers if they have not gone yet, then `message` and `status`, where given. */
static bool send_parts(struct rpc_call *call, const ProtobufCMessage *message,
                       const grpc_op *status)
{
    grpc_op ops[3];
    size_t count = 0;
    grpc_byte_buffer *outgoing = message ? core_pack(message) : NULL;
    if (!call->headers_sent)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA};
    if (outgoing)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {outgoing}};
    if (status)
        ops[count++] = *status;
    call->headers_sent = true;
    bool sent = batch_run(call->arrival.core, ops, count);
    grpc_byte_buffer_destroy(outgoing);
    return sent;
}

int rpc_call_send(struct rpc_call *call, const ProtobufCMessage *message, struct error *err)
{
    if (call->arena.failed)
        return error_no_memory(err);
    if (message->descriptor != call->descriptor->output)
        return error_set(err, ERROR_INTERNAL, "%s returns no %s", call->descriptor->name,
                         message->descriptor->name);
    if (call->frames)
        return frame_send_message(call->frames, message, clock_now_ms() + SHORTCUT_SEND_TIMEOUT_MS,
                                  err);
    if (call->cancelled || !send_parts(call, message, NULL))
        return call_cancellation(call, err);
    return 0;
}

static int pass_fault_point(const struct rpc_call *call, const char *moment, struct error *err)
{
    char name[256];
    text_format(name, sizeof(name), "%s.%s.%s", call->service->descriptor->short_name,
                call->method->name, moment);
    return fault_point(name, err);
}

static int run_handler(struct rpc_call *call, struct error *err)
{
    if (call->method->unary)
        return call->method->unary(call, call->request, call->reply, err);
    if (call->method->server_stream)
        return call->method->server_stream(call, call->request, err);
    return call->method->stream(call, err);
}

int rpc_call_proceed(struct rpc_call *call, struct error *err)
{
    if (pass_fault_point(call, "before", err) < 0 || run_handler(call, err) < 0)
        return -1;
    if (call->arena.failed)
        return error_no_memory(err);
    return pass_fault_point(call, "after", err);
}

int call_dispatch(struct rpc_call *call, struct error *err)
{
    if (call->packed_request && !call->method->unary)
        return error_set(err, ERROR_INTERNAL, "%s is not a unary call", call->method->name);
    if (call->frames && !(call->service->has_shortcut && call->method->stream))
        return error_set(err, ERROR_UNSUPPORTED, "%s has no shortcut", call->method->name);
    if (!call->method->stream) {
        int received = receive_into(call, &call->arena, &call->request, err);
        if (received <= 0)
            return received < 0 ? -1 : error_set(err, ERROR_INVALID, "the call has no request");
    }
    if (call->method->unary) {
        call->reply = arena_message(&call->arena, call->descriptor->output);
        if (!call->reply)
            return error_no_memory(err);
    }
    if (!call->service->intercept)
        return rpc_call_proceed(call, err);
    if (call->service->intercept(call, call->request, call->reply, err) < 0)
        return -1;
    return call->arena.failed ? error_no_memory(err) : 0;
}

void call_send_status(struct rpc_call *call, const struct error *failure)
{
    if (call->status_sent)
        return;
    call->status_sent = true;
    grpc_status_code code = GRPC_STATUS_OK;
    if (failure) {
        code = failure->kind == ERROR_NONE ? GRPC_STATUS_INTERNAL : (grpc_status_code)failure->kind;
        call->trailers[call->trailer_count++] =
            (grpc_metadata){.key = grpc_slice_from_static_string(TRAILER_ANSWERED),
                            .value = grpc_slice_from_static_string("1")};
    }
    grpc_slice details = grpc_slice_from_copied_string(failure ? failure->message : "");
    const grpc_op status = {
        .op = GRPC_OP_SEND_STATUS_FROM_SERVER,
        .data.send_status_from_server = {call->trailer_count, call->trailers, code, &details}};
    send_parts(call, failure ? NULL : call->reply, &status);
    grpc_slice_unref(details);
}

void call_finish(struct rpc_call *call, const struct error *failure)
{
    call_send_status(call, failure);
    batch_wait(&call->closing);
    arrival_free(&call->arrival);
    call_release(call);
}

void call_release(struct rpc_call *call)
{
    core_metadata_free(call->trailers, call->trailer_count);
    arena_wipe(&call->arena);
    arena_free(&call->message);
    drop_fd(&call->cancel_fd);
}

void *rpc_call_context(const struct rpc_call *call)
{
    return call->context;
}

struct arena *rpc_call_arena(struct rpc_call *call)
{
    return &call->arena;
}

const ProtobufCServiceDescriptor *rpc_call_service(const struct rpc_call *call)
{
    return call->service->descriptor;
}

const ProtobufCMethodDescriptor *rpc_call_descriptor(const struct rpc_call *call)
{
    return call->descriptor;
}

const struct rpc_method *rpc_call_method(const struct rpc_call *call)
{
    return call->method;
}

const struct rpc_identity *rpc_call_peer(const struct rpc_call *call)
{
    return call->peer.role ? &call->peer : NULL;
}

const char *rpc_call_metadata(const struct rpc_call *call, const char *key)
{
    const grpc_slice *value = core_find_metadata(&call->arrival.metadata, key);
    /* A slice has no NUL, so it is copied. That changes nothing that the caller can see. */
    return value ? core_text((struct arena *)&call->arena, *value) : NULL;
}

void rpc_call_add_trailer(struct rpc_call *call, const char *key, const char *value)
{
    struct error err;
    if (call->trailer_count == TRAILERS_MAX)
        log_error("no room for the trailer %s", key);
    else if (core_metadata_make(key, value, &call->trailers[call->trailer_count], &err) < 0)
        log_error("add a trailer: %s", err.message);
    else
        call->trailer_count++;
}

void rpc_call_set_data(struct rpc_call *call, void *data)
{
    call->data = data;
}

void *rpc_call_data(const struct rpc_call *call)
{
    return call->data;
}

int64_t rpc_call_began_us(const struct rpc_call *call)
{
    return call->began_us;
}

int64_t rpc_call_deadline(const struct rpc_call *call)
{
    return call->deadline_ms;
}

bool rpc_call_cancelled(const struct rpc_call *call)
{
    return call->cancelled || clock_now_ms() >= call->deadline_ms;
}

int rpc_call_cancel_fd(struct rpc_call *call, struct error *err)
{
    LOCKED(&cancel_lock);
    if (call->cancel_fd < 0)
        call->cancel_fd = eventfd(call->cancelled ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (call->cancel_fd < 0)
        return error_errno(err, errno, "watch for the call's end");
    return call->cancel_fd;
}
