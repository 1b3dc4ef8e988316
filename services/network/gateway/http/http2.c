#include "services/network/gateway/http/http2.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define STREAMS_MAX 128
/* Streams' windows bound what is held, so the connection's only has to stay out of the way. */
#define CONNECTION_WINDOW (32 * MIB)
#define FRAME_HEADER_SIZE 9
/* The pseudo-headers and the length. */
#define EXTRA_FIELDS_MAX 5

static struct message *incoming(const struct http2 *http2, struct exchange *exchange)
{
    return http2->role->side == SIDE_GUEST ? &exchange->request : &exchange->response;
}

static struct message *outgoing(const struct http2 *http2, struct exchange *exchange)
{
    return http2->role->side == SIDE_GUEST ? &exchange->response : &exchange->request;
}

static struct exchange_end *end_of(const struct http2 *http2, struct exchange *exchange)
{
    return &exchange->ends[http2->role->side];
}

/* NULL once this side has left it. */
static struct exchange *find(const struct http2 *http2, int32_t stream_id)
{
    return nghttp2_session_get_stream_user_data(http2->session, stream_id);
}

static void forget(struct http2 *http2, struct exchange *exchange, uint32_t code)
{
    int32_t id = end_of(http2, exchange)->stream_id;
    (void)nghttp2_session_set_stream_user_data(http2->session, id, NULL);
    (void)nghttp2_submit_rst_stream(http2->session, NGHTTP2_FLAG_NONE, id, code);
}

void http2_reset(struct http2 *http2, struct exchange *exchange, uint32_t code)
{
    forget(http2, exchange, code);
    exchange_leave(exchange, http2->role->side);
}

static void fail_stream(struct http2 *http2, struct exchange *exchange, const struct error *cause)
{
    forget(http2, exchange, NGHTTP2_PROTOCOL_ERROR);
    http2->role->on_close(http2, exchange, NGHTTP2_PROTOCOL_ERROR, cause);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct exchange *exchange = http2->role->on_open ? http2->role->on_open(http2) : NULL;
    if (!exchange)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    end_of(http2, exchange)->stream_id = frame->hd.stream_id;
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, exchange);
}

/* nghttp2 has checked that each comes once, first, and in the right kind of message. */
static int add_pseudo_header(struct message *message, const char *name, const char *value,
                             size_t length, struct error *err)
{
    struct head *head = &message->head;
    if (text_equal(name, ":method"))
        return message_copy_text(message, value, length, &head->method, err);
    if (text_equal(name, ":path"))
        return message_copy_text(message, value, length, &head->target, err);
    if (text_equal(name, ":authority"))
        return message_copy_text(message, value, length, &head->authority, err);
    if (text_equal(name, ":status"))
        head->status = (int)strtol(value, NULL, 10);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    struct http2 *http2 = context;
    struct exchange *exchange = find(http2, frame->hd.stream_id);
    if (!exchange)
        return 0;
    struct message *message = incoming(http2, exchange);
    struct error err;
    int result = name[0] == ':' ? add_pseudo_header(message, (const char *)name,
                                                    (const char *)value, value_length, &err)
                                : message_add_field(message, (const char *)name, name_length,
                                                    (const char *)value, value_length, &err);
    if (result == 0)
        return 0;
    fail_stream(http2, exchange, &err);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    bool has_message = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    struct exchange *exchange = has_message ? find(http2, frame->hd.stream_id) : NULL;
    if (!exchange)
        return 0;
    struct message *message = incoming(http2, exchange);
    bool last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.type == NGHTTP2_HEADERS && !message->has_head) {
        struct error err;
        message->head.bodyless = last;
        if (http2->role->on_head(http2, exchange, &err) < 0) {
            fail_stream(http2, exchange, &err);
            return 0;
        }
    }
    if (last)
        message_end(message);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t size, void *context)
{
    struct http2 *http2 = context;
    struct exchange *exchange = find(http2, stream_id);
    struct error err;
    if (exchange && message_append(incoming(http2, exchange), data, size, &err) < 0)
        fail_stream(http2, exchange, &err);
    return nghttp2_session_consume_connection(session, size) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, uint32_t code,
                           void *context)
{
    struct http2 *http2 = context;
    struct exchange *exchange = find(http2, stream_id);
    if (!exchange)
        return 0;
    struct error cause;
    error_record(&cause, ERROR_UNAVAILABLE, "its stream ended with %s",
                 nghttp2_http2_strerror(code));
    http2->role->on_close(http2, exchange, code, &cause);
    return 0;
}

/* The fields of one HEADERS frame. nghttp2 copies them, and puts the names in lower case. */
struct block {
    nghttp2_nv *items;
    size_t count;
    char status[8], length[24];
};

static void block_add(struct block *block, const char *name, const char *value)
{
    block->items[block->count++] =
        (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

/* `head` is NULL for trailers. Returns false for want of memory. */
static bool block_fill(struct block *block, struct exchange *exchange, const struct head *head,
                       const struct fields *fields)
{
    block->count = 0;
    block->items =
        arena_alloc(&exchange->arena, fields->count + EXTRA_FIELDS_MAX, sizeof(*block->items));
    if (!block->items)
        return false;
    if (head && head->method) {
        block_add(block, ":method", head->method);
        block_add(block, ":scheme", exchange->route.tls ? "https" : "http");
        block_add(block, ":authority", head->authority);
        block_add(block, ":path", head->target);
    } else if (head) {
        text_format(block->status, sizeof(block->status), "%03d", head->status);
        block_add(block, ":status", block->status);
    }
    if (head && head->length != HEAD_NO_LENGTH) {
        text_format(block->length, sizeof(block->length), "%" PRId64, head->length);
        block_add(block, "content-length", block->length);
    }
    for (size_t i = 0; i < fields->count; i++)
        block_add(block, fields->items[i].name, fields->items[i].value);
    return true;
}

/* Says how much on_send_body() is about to write. */
static ssize_t on_measure_body(nghttp2_session *session, int32_t stream_id, uint8_t *unused,
                               size_t limit, uint32_t *flags, nghttp2_data_source *source,
                               void *context)
{
    struct http2 *http2 = context;
    struct exchange *exchange = find(http2, stream_id);
    if (!exchange)
        return NGHTTP2_ERR_DEFERRED;
    if (!stream_has_room(http2->stream))
        return NGHTTP2_ERR_PAUSE;
    struct message *message = outgoing(http2, exchange);
    size_t size;
    message_peek(message, &size);
    if (size == 0 && !message->ended) {
        end_of(http2, exchange)->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }

    *flags = size > 0 ? NGHTTP2_DATA_FLAG_NO_COPY : 0;
    if (!message->ended || size > limit)
        return (ssize_t)MIN(size, limit);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (message->trailers.count > 0) {
        struct block block;
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (!block_fill(&block, exchange, NULL, &message->trailers) ||
            nghttp2_submit_trailer(session, stream_id, block.items, block.count) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)size;
}

static int on_send_body(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                        size_t size, nghttp2_data_source *source, void *context)
{
    struct http2 *http2 = context;
    struct message *message = outgoing(http2, find(http2, frame->hd.stream_id));
    size_t available;
    stream_write(http2->stream, header, FRAME_HEADER_SIZE);
    stream_write(http2->stream, message_peek(message, &available), size);
    message_take(message, size);
    return 0;
}

static ssize_t on_send(nghttp2_session *session, const uint8_t *data, size_t size, int flags,
                       void *context)
{
    struct http2 *http2 = context;
    if (!stream_has_room(http2->stream))
        return NGHTTP2_ERR_WOULDBLOCK;
    stream_write(http2->stream, data, size);
    return (ssize_t)size;
}

int http2_start(struct http2 *http2, struct exchange *exchange)
{
    struct message *message = outgoing(http2, exchange);
    struct exchange_end *end = end_of(http2, exchange);
    struct block block;
    if (!block_fill(&block, exchange, &message->head, &message->head.fields))
        return -1;
    const nghttp2_data_provider provider = {.read_callback = on_measure_body};
    const nghttp2_data_provider *body =
        message_is_drained(message) && message->trailers.count == 0 ? NULL : &provider;

    end->started = true;
    if (http2->role->side == SIDE_GUEST)
        return nghttp2_submit_response(http2->session, end->stream_id, block.items, block.count,
                                       body) < 0
                   ? -1
                   : 0;
    end->stream_id =
        nghttp2_submit_request(http2->session, NULL, block.items, block.count, body, exchange);
    return end->stream_id < 0 ? -1 : 0;
}

int http2_send_interim(struct http2 *http2, struct exchange *exchange, const struct head *head)
{
    struct block block;
    if (!block_fill(&block, exchange, head, &head->fields))
        return -1;
    return nghttp2_submit_headers(http2->session, NGHTTP2_FLAG_NONE,
                                  end_of(http2, exchange)->stream_id, NULL, block.items,
                                  block.count, NULL) < 0
               ? -1
               : 0;
}

void http2_catch_up(struct http2 *http2, struct exchange *exchange)
{
    struct exchange_end *end = end_of(http2, exchange);
    const struct message *sending = outgoing(http2, exchange);
    size_t size;
    message_peek(sending, &size);
    if (end->deferred && (size > 0 || sending->ended)) {
        end->deferred = false;
        (void)nghttp2_session_resume_data(http2->session, end->stream_id);
    }
    uint64_t taken = incoming(http2, exchange)->taken;
    if (taken > end->credited &&
        nghttp2_session_consume_stream(http2->session, end->stream_id, taken - end->credited) == 0)
        end->credited = taken;
}

int http2_receive(struct http2 *http2, struct error *err)
{
    struct stream *stream = http2->stream;
    stream_fill(stream);
    size_t size = queue_size(&stream->in);
    ssize_t result = size == 0 ? 0
                               : nghttp2_session_mem_recv(http2->session,
                                                          (uint8_t *)queue_data(&stream->in), size);
    queue_clear(&stream->in);
    if (result < 0)
        return error_set(err, ERROR_UNAVAILABLE, "HTTP/2: %s", nghttp2_strerror((int)result));
    return stream->ended ? error_set(err, ERROR_UNAVAILABLE, "the connection closed") : 0;
}

int http2_send(struct http2 *http2, struct error *err)
{
    int result = nghttp2_session_send(http2->session);
    stream_flush(http2->stream);
    if (result < 0)
        return error_set(err, ERROR_UNAVAILABLE, "HTTP/2: %s", nghttp2_strerror(result));
    if (!nghttp2_session_want_read(http2->session) && !nghttp2_session_want_write(http2->session) &&
        stream_is_sent(http2->stream))
        return error_set(err, ERROR_UNAVAILABLE, "the connection closed");
    return 0;
}

static int new_session(struct http2 *http2, nghttp2_session_callbacks *callbacks,
                       nghttp2_option *options)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_body);
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 2 * MESSAGE_FIELDS_MAX);
    if (http2->role->side == SIDE_GUEST)
        return nghttp2_session_server_new2(&http2->session, callbacks, http2, options);
    return nghttp2_session_client_new2(&http2->session, callbacks, http2, options);
}

int http2_open(struct http2 *http2, const struct http2_role *role, struct stream *stream)
{
    *http2 = (struct http2){.role = role, .stream = stream};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, role->stream_window},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MESSAGE_FIELDS_MAX},
    };
    bool failed =
        nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0 ||
        new_session(http2, callbacks, options) != 0 ||
        nghttp2_submit_settings(http2->session, 0, settings, COUNT_OF(settings)) != 0 ||
        nghttp2_session_set_local_window_size(http2->session, 0, 0, CONNECTION_WINDOW) != 0;
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (failed)
        http2_close(http2);
    return failed ? -1 : 0;
}

void http2_close(struct http2 *http2)
{
    nghttp2_session_del(TAKE(http2->session));
}
