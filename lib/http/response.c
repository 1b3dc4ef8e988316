#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/http/raw.h"
#include "lib/http/request.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/io.h"
#include "lib/text/text.h"

#define STREAM_BLOCK_SIZE (64 * 1024UL)
/* How long a client that has been answered early may go on sending. */
#define LINGER_MS 5000
#define PROBE_SECONDS 30

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    struct response_header *header = arena_alloc(&request->arena, 1, sizeof(*header));
    if (!header || strpbrk(value, "\r\n")) {
        request->arena.failed = true;
        return;
    }
    *header = (struct response_header){NULL, arena_strdup(&request->arena, name),
                                       arena_strdup(&request->arena, value)};
    *(request->last_header ? &request->last_header->next : &request->headers) = header;
    request->last_header = header;
}

void http_respond(struct http_request *request, unsigned status, const char *content_type,
                  const void *body, size_t size)
{
    request->status = status;
    http_add_header(request, "Content-Type", content_type);
    buffer_append(&request->body, body, size);
}

void http_respond_stream(struct http_request *request, const char *content_type,
                         http_producer produce)
{
    http_add_header(request, "Content-Type", content_type);
    http_respond_stream_as(request, MHD_HTTP_OK, HTTP_SIZE_UNKNOWN, produce);
}

void http_respond_stream_as(struct http_request *request, unsigned status, uint64_t size,
                            http_producer produce)
{
    request->status = status;
    request->stream_size = size;
    request->produce = produce;
    request->produced = 1;
}

static ssize_t break_stream(struct http_request *request)
{
    /* Without chunks a close is the body's proper end, so reset the connection instead. */
    if (request->is_http_1_0)
        http_raw_break(request, true);
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

static ssize_t read_stream(void *argument, uint64_t position, char *out, size_t capacity)
{
    struct http_request *request = argument;
    struct buffer *part = &request->body;
    while (request->body_sent == part->size && request->produced > 0) {
        part->size = request->body_sent = 0;
        unsigned stall_seconds = request_pause_stall_timer(request);
        request->produced = request->produce(request->state, part);
        request_resume_stall_timer(request, stall_seconds);
        if (part->failed)
            return break_stream(request);
    }
    if (request->body_sent == part->size) {
        bool whole = request->produced == 0 && request->stream_size == HTTP_SIZE_UNKNOWN;
        return whole ? MHD_CONTENT_READER_END_OF_STREAM : break_stream(request);
    }

    size_t size = part->size - request->body_sent;
    if (size > capacity)
        size = capacity;
    memcpy(out, part->data + request->body_sent, size);
    request->body_sent += size;
    return (ssize_t)size;
}

static bool is_whole(const struct http_request *request)
{
    return request->status && !request->arena.failed && !request->body.failed;
}

static void drop_response(struct MHD_Response **response)
{
    if (*response)
        MHD_destroy_response(*response);
}

enum MHD_Result response_queue(struct http_request *request)
{
    if (!is_whole(request) || request->status == MHD_HTTP_SWITCHING_PROTOCOLS)
        return MHD_NO;
    AUTO(drop_response)
    struct MHD_Response *response =
        request->produce ? MHD_create_response_from_callback(
                               request->stream_size, STREAM_BLOCK_SIZE, read_stream, request, NULL)
                         : MHD_create_response_from_buffer(request->body.size, request->body.data,
                                                           MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    /* The library would send a last chunk where no body may be, so these end with a close. */
    if (request->produce && request->stream_size == HTTP_SIZE_UNKNOWN &&
        (request->status == MHD_HTTP_NOT_MODIFIED || strcmp(request->method, "HEAD") == 0))
        (void)MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
    for (const struct response_header *at = request->headers; at; at = at->next) {
        if (MHD_add_response_header(response, at->name, at->value) == MHD_NO)
            return MHD_NO;
    }
    return MHD_queue_response(request->connection, request->status, response);
}

/* A close with bytes unread is a reset, which may cost the client the response. */
static void linger(int fd, int64_t deadline_ms)
{
    struct error err;
    while (clock_now_ms() < deadline_ms && io_wait(fd, POLLIN, deadline_ms, &err) == 0) {
        char ignored[16 * 1024];
        ssize_t size = recv(fd, ignored, sizeof(ignored), MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
            return;
    }
}

static int send_directly(struct http_request *request, int64_t deadline_ms, struct error *err)
{
    if (!is_whole(request))
        return error_no_memory(err);
    AUTO(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "HTTP/1.1 %u %s\r\n", request->status,
                  MHD_get_reason_phrase_for(request->status));
    for (const struct response_header *at = request->headers; at; at = at->next)
        buffer_printf(&text, "%s: %s\r\n", at->name, at->value);
    buffer_append_text(&text, "\r\n");
    buffer_append(&text, request->body.data, request->body.size);
    if (buffer_check(&text, err) < 0)
        return -1;
    return http_raw_write(request, text.data, text.size, deadline_ms, err);
}

/* libmicrohttpd takes no response in the middle of a body, and reading out a refused upload of many
 * gigabytes would keep its error from the client. So this one is written to the socket here. */
void response_send_early(struct http_request *request)
{
    char size[32];
    text_format(size, sizeof(size), "%zu", request->body.size);
    http_add_header(request, "Connection", "close");
    http_add_header(request, "Content-Length", size);

    struct error err;
    int64_t deadline = clock_now_ms() + LINGER_MS;
    if (send_directly(request, deadline, &err) < 0)
        return;
    http_raw_end(request);
    linger(request->watch->fd, deadline);
}

int http_respond_upgrade(struct http_request *request, struct error *err)
{
    /* No timer applies from here on, so only probes can tell that the client has vanished. */
    const int on = 1, seconds = PROBE_SECONDS, fd = request->watch->fd;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof(seconds));

    http_on_hangup(request, NULL, NULL);
    request->status = MHD_HTTP_SWITCHING_PROTOCOLS;
    http_add_header(request, "Connection", "Upgrade");
    return send_directly(request, clock_now_ms() + LINGER_MS, err);
}
