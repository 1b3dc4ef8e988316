#include "berth/v1/file.pb-c.h"
#include "lib/log/log.h"
#include "lib/sys/clock.h"
#include "services/api/http/exchange.h"
#include "services/api/http/reply.h"

/* A sandbox's requests and a volume's are of different types, with the same fields. */
static void *field_of(ProtobufCMessage *request, const char *name)
{
    return (char *)request +
           protobuf_c_message_descriptor_get_field_by_name(request->descriptor, name)->offset;
}

static int produce_bytes(void *state, struct buffer *out)
{
    struct error err;
    ProtobufCMessage *message;
    int received = exchange_next_reply(state, &message, &err);
    if (received < 0 && err.kind != ERROR_CANCELLED)
        log_info("a download broke off: %s", err.message);
    if (received > 0) {
        const Berth__V1__FileChunk *chunk = (const Berth__V1__FileChunk *)message;
        buffer_append(out, chunk->data.data, chunk->data.len);
    }
    return received;
}

/* There is no Content-Length: the size is only a guest's word, and a wrong one would leave the
 * connection out of step. */
static int start_download(struct exchange *exchange, struct error *err)
{
    if (exchange_read_json(exchange, err) < 0 ||
        exchange_open_replies(exchange, CLOCK_NEVER, err) < 0)
        return -1;
    bool archive = *(const protobuf_c_boolean *)field_of(exchange->request, "archive");
    http_add_header(exchange->http, "X-Content-Type-Options", "nosniff");
    http_respond_stream(exchange->http, archive ? "application/x-tar" : "application/octet-stream",
                        produce_bytes);
    return 0;
}

const struct transfer download_transfer = {exchange_expect_small_body, exchange_gather,
                                           start_download};

static int begin_upload(struct exchange *exchange, struct error *err)
{
    if (exchange_read_url(exchange, err) < 0)
        return -1;
    if (((const ProtobufCBinaryData *)field_of(exchange->request, "data"))->len > 0)
        return error_set(err, ERROR_INVALID, "the data goes in the body, not in the query");
    http_allow_long_body(exchange->http);
    return exchange_open(exchange, err);
}

/* Only this ends the call's requests. An upload that breaks off is cancelled instead, so that half
 * a file never replaces a whole one. */
static int finish_upload(struct exchange *exchange, struct error *err)
{
    ProtobufCMessage *reply;
    if (exchange_await_reply(exchange, &reply, err) < 0)
        return -1;
    reply_message(exchange->http, 200, reply);
    return 0;
}

static int pass_upload(struct exchange *exchange, const void *data, size_t size, struct error *err)
{
    ProtobufCMessage *part = exchange->request; /* which has been sent, and is free again */
    protobuf_c_message_init(part->descriptor, part);
    *(ProtobufCBinaryData *)field_of(part, "data") = (ProtobufCBinaryData){size, (uint8_t *)data};
    if (rpc_stream_send(exchange->stream, part, err) == 0)
        return 0;
    /* The call is over, so its own outcome is the answer. */
    return finish_upload(exchange, err);
}

const struct transfer upload_transfer = {begin_upload, pass_upload, finish_upload};
