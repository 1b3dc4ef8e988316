#include "services/api/e2b/envd/connect.h"

#include <string.h>
#include <sys/param.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/e2b/envd/admit.h"
#include "services/api/e2b/envd/frames.h"
#include "services/api/http/reply.h"

#define UNARY_TYPE "application/json"
#define STREAM_TYPE "application/connect+json"
#define TIMEOUT_MAX_MS 9999999999U /* the protocol's ten digits */
/* Older clients time a read out after the call's own timeout, with an exception of their HTTP
 * library. So a call ends this much early, or a twentieth of a short timeout. */
#define HEAD_START_MS 250
#define KEEPALIVE_SECONDS 90
#define KEEPALIVE_MAX_SECONDS 3600
/* How often a quiet stream looks whether its sandbox has gone to sleep, which ends it. */
#define LOOK_MS 5000
#define BATCH_BYTES (64 * KIB)

struct exchange {
    const struct connect_method *method;
    void *state;
    struct buffer body;
    struct frame_reader frames;
    struct message request;

    int64_t keepalive_ms;
    struct buffer first_frames;
    bool has_more; /* after the first reply */
};

static int read_number(struct envd_call *call, const char *header, uint64_t most, uint64_t *out,
                       struct error *err)
{
    const char *text = http_header(call->http, header);
    if (text && quantity_parse_count(text, out, err) < 0)
        return error_wrap(err, "%s", header);
    *out = MIN(*out, most);
    return 0;
}

static int read_times(struct envd_call *call, struct error *err)
{
    struct exchange *exchange = call->state;
    uint64_t timeout = 0;
    uint64_t interval = 0;
    if (read_number(call, "Connect-Timeout-Ms", TIMEOUT_MAX_MS, &timeout, err) < 0 ||
        read_number(call, "Keepalive-Ping-Interval", KEEPALIVE_MAX_SECONDS, &interval, err) < 0)
        return -1;
    exchange->keepalive_ms = (int64_t)(interval ?: KEEPALIVE_SECONDS) * 1000;
    call->timeout_ms = (int64_t)timeout;
    if (timeout)
        call->deadline_ms =
            clock_now_ms() + call->timeout_ms - MIN(HEAD_START_MS, call->timeout_ms / 20);
    return 0;
}

static int begin(struct envd_call *call, struct error *err)
{
    struct exchange *exchange = call->state;
    const struct connect_method *method = exchange->method;
    if (read_times(call, err) < 0 || admit_by_token(call, err) < 0)
        return -1;
    const char *type = method->answer ? UNARY_TYPE : STREAM_TYPE;
    const char *coding = http_header(call->http, "Content-Encoding");
    if (!http_header_has(call->http, "Content-Type", type) ||
        (coding && !http_header_has(call->http, "Content-Encoding", "identity"))) {
        const char *message = arena_printf(call->arena, "send %s, uncompressed", type);
        envd_respond(call, 415, json_pack("{si ss}", "code", 415, "message", message));
        return 0;
    }
    if (method->consume)
        http_allow_long_body(call->http);
    exchange->state = arena_alloc(call->arena, 1, method->state_size + 1);
    return exchange->state ? 0 : error_no_memory(err);
}

static void release(struct envd_call *call)
{
    struct exchange *exchange = call->state;
    buffer_free(&exchange->body);
    buffer_free(&exchange->first_frames);
    frames_free(&exchange->frames);
    message_free(&exchange->request);
}

/* A full disk must not read as a limit on the rate of calls. */
static json_t *describe_failure(const struct error *failure)
{
    const char *code = failure->kind == ERROR_CANCELLED ? "canceled"
                       : reply_status(failure) == 507   ? "internal"
                                                        : error_kind_name(failure->kind);
    return json_pack("{ss so}", "code", code, "message",
                     message_string_of(envd_bytes(failure->message)));
}

static int gather(struct envd_call *call, const void *data, size_t size, struct error *err)
{
    struct exchange *exchange = call->state;
    if (exchange->body.size + size > FRAME_SIZE_MAX)
        return error_set(err, ERROR_INVALID, "the message is over the limit of 16 MiB");
    buffer_append(&exchange->body, data, size);
    return buffer_check(&exchange->body, err);
}

static int answer(struct envd_call *call, struct error *err)
{
    struct exchange *exchange = call->state;
    AUTO(buffer_free) struct buffer reply = {0};
    if (message_parse(&exchange->request, exchange->body.data, exchange->body.size, err) < 0 ||
        exchange->method->answer(call, &exchange->request, &reply, err) < 0)
        return -1;
    if (reply.size == 0)
        buffer_append_text(&reply, "{}");
    if (buffer_check(&reply, err) < 0)
        return -1;
    http_respond(call->http, 200, UNARY_TYPE, reply.data, reply.size);
    return 0;
}

static void fail_unary(struct envd_call *call, const struct error *failure)
{
    unsigned status = failure->kind == ERROR_PRECONDITION ? 400 : reply_status(failure);
    if (call->is_gone) {
        envd_refuse(call, failure);
        return;
    }
    reply_advise_retry(call->http, status, failure);
    envd_respond(call, status == 507 ? 500 : status, describe_failure(failure));
}

/* `failure` is NULL for a stream that ends well. */
static void append_end(const struct error *failure, struct buffer *out)
{
    size_t start = frame_begin(out, FRAME_END_OF_STREAM);
    message_append(failure ? json_pack("{so}", "error", describe_failure(failure)) : json_object(),
                   out);
    frame_end(out, start);
}

static void respond_with_end(struct envd_call *call, const struct error *failure)
{
    AUTO(buffer_free) struct buffer frames = {0};
    if (!failure)
        frame_append(&frames, FRAME_MESSAGE, "{}");
    append_end(failure, &frames);
    http_respond(call->http, 200, STREAM_TYPE, frames.data, frames.size);
}

static void fail_stream(struct envd_call *call, const struct error *failure)
{
    if (call->is_gone)
        envd_refuse(call, failure);
    else
        respond_with_end(call, failure);
}

static int take_request(void *context, const char *text, size_t size, struct error *err)
{
    struct envd_call *call = context;
    struct exchange *exchange = call->state;
    if (!exchange->method->consume) {
        if (exchange->request.root)
            return error_set(err, ERROR_INVALID, "%s takes one message", exchange->method->name);
        return message_parse(&exchange->request, text, size, err);
    }
    AUTO(message_free) struct message request = {0};
    if (message_parse(&request, text, size, err) < 0)
        return -1;
    return exchange->method->consume(call, exchange->state, &request, err);
}

static int take_frames(struct envd_call *call, const void *data, size_t size, struct error *err)
{
    struct exchange *exchange = call->state;
    return frames_read(&exchange->frames, data, size, take_request, call, err);
}

static int translate_next(struct envd_call *call, struct buffer *out, struct error *err)
{
    const struct exchange *exchange = call->state;
    ProtobufCMessage *reply;
    int count = envd_receive(call, &reply, err);
    if (count == 0)
        return error_set(err, ERROR_INTERNAL, "the guest ended a stream early");
    return count < 0 ? -1 : exchange->method->translate(call, exchange->state, reply, out, err);
}

/* Returns 1 when envd_receive() will not wait, 0 when a keepalive is due, or -1. */
static int await_reply(struct envd_call *call, struct error *err)
{
    const struct exchange *exchange = call->state;
    int64_t deadline = call->deadline_ms ?: CLOCK_NEVER;
    int64_t due = MIN(clock_now_ms() + exchange->keepalive_ms, deadline);
    while (!rpc_stream_wait(call->stream, MIN(due, clock_now_ms() + LOOK_MS))) {
        if (clock_now_ms() >= deadline)
            break;
        if (envd_has_stopped(call, true))
            return envd_gone(call, err);
        if (clock_now_ms() >= due)
            return 0;
    }
    return 1;
}

static int translate_batch(struct envd_call *call, struct buffer *out, struct error *err)
{
    const struct exchange *exchange = call->state;
    int more = await_reply(call, err);
    if (more == 0) {
        frame_append(out, FRAME_MESSAGE, exchange->method->keepalive);
        return 1;
    }
    for (bool ready = true; more > 0 && ready;) {
        more = translate_next(call, out, err);
        ready = more > 0 && out->size < BATCH_BYTES && rpc_stream_wait(call->stream, 0);
    }
    return more;
}

static int produce(void *state, struct buffer *out)
{
    struct envd_call *call = state;
    struct exchange *exchange = call->state;
    struct error failure;
    int more = exchange->has_more;
    if (exchange->first_frames.size > 0) {
        buffer_append(out, exchange->first_frames.data, exchange->first_frames.size);
        buffer_free(&exchange->first_frames);
    } else if (more > 0) {
        more = translate_batch(call, out, &failure);
    }
    if (more > 0)
        return 1;
    /* In other words than for a new call: on these, an SDK asks /health and tells what became of
     * the sandbox. */
    if (more < 0 && call->is_gone)
        error_record(&failure, ERROR_UNAVAILABLE,
                     "the sandbox was killed or reached its end of life, or was paused");
    append_end(more < 0 ? &failure : NULL, out);
    return 0;
}

static int finish_stream(struct envd_call *call, struct error *err)
{
    struct exchange *exchange = call->state;
    if (frames_check_end(&exchange->frames, err) < 0)
        return -1;
    if (exchange->method->consume) {
        respond_with_end(call, NULL);
        return 0;
    }
    if (!exchange->request.root)
        return error_set(err, ERROR_INVALID, "the request has no message");
    if (exchange->method->open(call, &exchange->request, err) < 0)
        return -1;
    rpc_stream_close_send(call->stream);
    int more = translate_next(call, &exchange->first_frames, err);
    exchange->has_more = more > 0;
    if (more < 0 || buffer_check(&exchange->first_frames, err) < 0)
        return -1;
    http_add_header(call->http, "X-Accel-Buffering", "no");
    http_respond_stream(call->http, STREAM_TYPE, produce);
    return 0;
}

static const struct envd_steps unary_steps = {begin, gather, answer, fail_unary, release};
static const struct envd_steps stream_steps = {begin, take_frames, finish_stream, fail_stream,
                                               release};

static const struct connect_method *find_method(const char *name,
                                                const struct connect_method *method)
{
    for (; name && method->name; method++) {
        if (text_equal(method->name, name))
            return method;
    }
    return NULL;
}

const struct envd_steps *connect_steps_for(struct envd_call *call)
{
    const char *path = http_path(call->http);
    const struct connect_method *method =
        find_method(text_after(path, "/process.Process/"), process_methods)
            ?: find_method(text_after(path, "/filesystem.Filesystem/"), filesystem_methods);
    struct exchange *exchange = method ? arena_alloc(call->arena, 1, sizeof(*exchange)) : NULL;
    if (!exchange)
        return NULL;
    exchange->method = method;
    call->state = exchange;
    return method->answer ? &unary_steps : &stream_steps;
}
