#include "lib/rpc/client.h"

#include <grpc/byte_buffer.h>
#include <inttypes.h>

#include "lib/rpc/call.h"
#include "lib/rpc/channel.h"
#include "lib/rpc/direct.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "lib/trace/trace.h"

/* A unary call is one of these too, on the stack and with all of its operations in one batch. */
struct rpc_stream {
    struct rpc_channel *channel;
    const ProtobufCMethodDescriptor *method;
    struct link *link;
    struct outgoing_call outgoing;
    int64_t deadline_ms;

    grpc_metadata metadata[CORE_METADATA_MAX];
    size_t metadata_count;
    struct batch opening;
    struct batch closing;
    bool send_closed;

    struct batch receiving;
    bool receive_started;
    grpc_byte_buffer *incoming;
    struct arena message;

    struct batch finishing;
    grpc_metadata_array headers;
    grpc_metadata_array trailers;
    grpc_status_code status;
    grpc_slice details;
};

static const struct rpc_options default_options;

static int add_metadata(struct rpc_stream *stream, const char *key, const char *value,
                        struct error *err)
{
    return core_metadata_add(stream->metadata, &stream->metadata_count, key, value, err);
}

static int64_t deadline_after(int64_t duration_ms)
{
    int64_t now = clock_now_ms();
    return duration_ms > CLOCK_NEVER - now ? CLOCK_NEVER : now + duration_ms;
}

/* Finds the method, connects, and makes the call, on which nothing has been sent yet. */
static int prepare(struct rpc_stream *stream, struct rpc_stub stub, const char *method,
                   const struct rpc_options *options, int64_t default_timeout_ms, struct error *err)
{
    stream->channel = stub.channel;
    stream->method = protobuf_c_service_descriptor_get_method_by_name(stub.service, method);
    if (!stream->method)
        return error_set(err, ERROR_INTERNAL, "%s has no method %s", stub.service->name, method);
    for (const struct rpc_metadata *entry = options->metadata; entry && entry->key; entry++) {
        if (add_metadata(stream, entry->key, entry->value, err) < 0)
            return -1;
    }

    if (trace_parent() && add_metadata(stream, TRACE_HEADER, trace_parent(), err) < 0)
        return -1;

    stream->deadline_ms =
        deadline_after(options->timeout_ms ? options->timeout_ms : default_timeout_ms);
    if (options->parent && rpc_call_deadline(options->parent) < stream->deadline_ms)
        stream->deadline_ms = rpc_call_deadline(options->parent);
    const struct channel_deadlines deadlines = {deadline_after(options->connect_wait_ms),
                                                stream->deadline_ms};
    char text[256];
    text_format(text, sizeof(text), "/%s/%s", stub.service->name, method);
    if (channel_create_call(stub.channel, text, options->parent, deadlines, &stream->outgoing.core,
                            &stream->link, err) < 0)
        return -1;
    if (options->parent)
        outgoing_adopt(&stream->outgoing, options->parent);

    /* A server that has just come back may still be reconciling. */
    int64_t patience_ms = deadlines.connect_ms - clock_now_ms();
    if (patience_ms <= 0)
        return 0;
    text_format(text, sizeof(text), "%" PRId64, patience_ms);
    return add_metadata(stream, METADATA_WAIT_READY, text, err);
}

/* No batch may be pending. */
static void release(struct rpc_stream *stream)
{
    grpc_byte_buffer_destroy(stream->incoming);
    arena_wipe(&stream->message);
    grpc_metadata_array_destroy(&stream->headers);
    grpc_metadata_array_destroy(&stream->trailers);
    grpc_slice_unref(stream->details);
    outgoing_release(&stream->outgoing);
    link_release(stream->link);
    core_metadata_free(stream->metadata, stream->metadata_count);
}

static grpc_op send_metadata_op(struct rpc_stream *stream)
{
    return (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA,
                     .data.send_initial_metadata = {.count = stream->metadata_count,
                                                    .metadata = stream->metadata}};
}

static grpc_op receive_headers_op(struct rpc_stream *stream)
{
    return (grpc_op){.op = GRPC_OP_RECV_INITIAL_METADATA,
                     .data.recv_initial_metadata = {&stream->headers}};
}

static grpc_op receive_message_op(struct rpc_stream *stream)
{
    return (grpc_op){.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&stream->incoming}};
}

static grpc_op receive_status_op(struct rpc_stream *stream)
{
    return (grpc_op){.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                     .data.recv_status_on_client = {.trailing_metadata = &stream->trailers,
                                                    .status = &stream->status,
                                                    .status_details = &stream->details}};
}

/* A handler's words are passed on as they are. gRPC's own, such as "Socket closed", would leave the
 * reader guessing which service is meant. */
static int check_status(const struct rpc_stream *stream, struct error *err)
{
    if (stream->status == GRPC_STATUS_OK)
        return 0;
    enum error_kind kind = error_kind_from_code((int)stream->status);
    error_record(err, kind, "%.*s", (int)GRPC_SLICE_LENGTH(stream->details),
                 (const char *)GRPC_SLICE_START_PTR(stream->details));
    if (core_find_metadata(&stream->trailers, TRAILER_ANSWERED))
        return -1;

    /* A server cancels a call at its deadline, and one that arrives just as it stops. */
    if (kind == ERROR_CANCELLED && clock_now_ms() >= stream->deadline_ms)
        kind = ERROR_DEADLINE;
    else if (kind == ERROR_CANCELLED && !stream->outgoing.cancelled)
        kind = ERROR_UNAVAILABLE;

    const char *server = channel_name(stream->channel), *method = stream->method->name;
    switch (kind) {
    case ERROR_UNAVAILABLE:
        return error_set(err, kind, "%s went down during %s", server, method);
    case ERROR_DEADLINE:
        return error_set(err, kind, "%s did not finish %s in time", server, method);
    case ERROR_CANCELLED:
        return error_set(err, kind, "%s on %s was cancelled", method, server);
    default:
        return error_wrap(err, "%s on %s", method, server);
    }
}

int rpc_unary(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
              const struct rpc_options *options, struct arena *arena, void *out_reply,
              struct error *err)
{
    static const struct rpc_metadata no_trailers[1];
    if (!options)
        options = &default_options;
    if (options->out_trailers)
        *options->out_trailers = no_trailers;
    int served =
        options->direct ? direct_unary(stub, method, request, options, arena, out_reply, err) : 0;
    if (served != 0)
        return served < 0 ? -1 : 0;

    AUTO(release) struct rpc_stream call = {0};
    if (prepare(&call, stub, method, options, RPC_DEFAULT_TIMEOUT_MS, err) < 0)
        return -1;
    if (request->descriptor != call.method->input)
        return error_set(err, ERROR_INTERNAL, "%s takes no %s", method, request->descriptor->name);

    grpc_byte_buffer *packed = core_pack(request);
    const grpc_op ops[] = {
        send_metadata_op(&call),
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {packed}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        receive_headers_op(&call),
        receive_message_op(&call),
        receive_status_op(&call),
    };
    call.status = GRPC_STATUS_INTERNAL;
    batch_run(call.outgoing.core, ops, COUNT_OF(ops));
    grpc_byte_buffer_destroy(packed);

    if (options->out_trailers && arena &&
        core_metadata_copy(call.trailers.metadata, call.trailers.count, arena,
                           options->out_trailers, err) < 0)
        return -1;
    if (check_status(&call, err) < 0)
        return -1;
    if (!call.incoming)
        return error_set(err, ERROR_INTERNAL, "%s sent no reply to %s", channel_name(stub.channel),
                         method);
    if (!out_reply)
        return 0;
    return core_unpack_reply(&call.incoming, call.method->output, arena, out_reply, err);
}

int rpc_stream_open(struct rpc_stub stub, const char *method, const struct rpc_options *options,
                    struct rpc_stream **out, struct error *err)
{
    AUTO(rpc_stream_drop) struct rpc_stream *stream = calloc(1, sizeof(*stream));
    if (!stream)
        return error_no_memory(err);
    if (prepare(stream, stub, method, options ? options : &default_options, CLOCK_NEVER, err) < 0)
        return -1;

    stream->status = GRPC_STATUS_INTERNAL;
    const grpc_op opening = send_metadata_op(stream);
    const grpc_op finishing[] = {receive_headers_op(stream), receive_status_op(stream)};
    batch_start(&stream->opening, stream->outgoing.core, &opening, 1);
    batch_start(&stream->finishing, stream->outgoing.core, finishing, COUNT_OF(finishing));
    *out = TAKE(stream);
    return 0;
}

int rpc_stream_send(struct rpc_stream *stream, const ProtobufCMessage *message, struct error *err)
{
    const char *method = stream->method->name;
    if (message->descriptor != stream->method->input || stream->send_closed)
        return error_set(err, ERROR_INTERNAL, "%s takes no %s now", method,
                         message->descriptor->name);

    grpc_byte_buffer *packed = core_pack(message);
    const grpc_op op = {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {packed}};
    bool sent = batch_run(stream->outgoing.core, &op, 1);
    grpc_byte_buffer_destroy(packed);
    if (!sent)
        return error_set(err, ERROR_UNAVAILABLE, "%s on %s has ended", method,
                         channel_name(stream->channel));
    return 0;
}

void rpc_stream_close_send(struct rpc_stream *stream)
{
    if (stream->send_closed)
        return;
    stream->send_closed = true;
    const grpc_op op = {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT};
    batch_start(&stream->closing, stream->outgoing.core, &op, 1);
}

int rpc_stream_request(struct rpc_stub stub, const char *method, const ProtobufCMessage *request,
                       const struct rpc_options *options, struct rpc_stream **out,
                       struct error *err)
{
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    if (rpc_stream_open(stub, method, options, &stream, err) < 0)
        return -1;
    /* If the server has ended the call already, the first receive gives its reason. */
    if (rpc_stream_send(stream, request, err) < 0 && err->kind == ERROR_INTERNAL)
        return -1;
    rpc_stream_close_send(stream);
    *out = TAKE(stream);
    return 0;
}

bool rpc_stream_wait(struct rpc_stream *stream, int64_t deadline_ms)
{
    if (!stream->receive_started) {
        stream->receive_started = true;
        const grpc_op op = receive_message_op(stream);
        batch_start(&stream->receiving, stream->outgoing.core, &op, 1);
    }
    return batch_wait_until(&stream->receiving, deadline_ms) &&
           (stream->incoming || batch_wait_until(&stream->finishing, deadline_ms));
}

int rpc_stream_receive(struct rpc_stream *stream, void *out_message, struct error *err)
{
    rpc_stream_wait(stream, CLOCK_NEVER);
    if (!stream->incoming)
        return check_status(stream, err);

    stream->receive_started = false;
    arena_wipe(&stream->message);
    if (core_unpack_reply(&stream->incoming, stream->method->output, &stream->message, out_message,
                          err) < 0)
        return -1;
    return 1;
}

void rpc_stream_cancel(struct rpc_stream *stream)
{
    outgoing_cancel(&stream->outgoing);
}

void rpc_stream_drop(struct rpc_stream **stream)
{
    struct rpc_stream *dropped = TAKE(*stream);
    if (!dropped)
        return;
    if (dropped->finishing.pending)
        rpc_stream_cancel(dropped);
    batch_wait(&dropped->opening);
    batch_wait(&dropped->closing);
    batch_wait(&dropped->receiving);
    batch_wait(&dropped->finishing);
    release(dropped);
    free(dropped);
}
