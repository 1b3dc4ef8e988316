#include "lib/text/text.h"
#include "services/network/gateway/codec.h"
#include "services/network/gateway/http/http1_parser.h"
#include "services/network/gateway/http/http1_writer.h"
#include "services/network/gateway/inject.h"
#include "services/network/gateway/rules.h"
#include "services/network/gateway/upstream.h"

struct http1_server {
    struct upstream *upstream;
    struct http1_parser parser;
    bool chunked, request_written, reusable;
};

static void *open_server(struct upstream *upstream)
{
    struct http1_server *server = calloc(1, sizeof(*server));
    if (server)
        server->upstream = upstream;
    return server;
}

static void close_server(void *state)
{
    struct http1_server *server = state;
    http1_parser_free(&server->parser);
    free(server);
}

static bool server_has_room(void *state)
{
    return list_is_empty(&((struct http1_server *)state)->upstream->exchanges);
}

static void write_request_line(struct upstream *upstream, const struct head *head)
{
    struct stream *stream = &upstream->stream;
    stream_write_text(stream, head->method);
    stream_write_text(stream, " ");
    if (upstream->dialled.at_proxy) {
        char host[NAME_SIZE], origin[NAME_SIZE + 16];
        text_format(origin, sizeof(origin),
                    upstream->route.port == ROUTE_HTTP_PORT ? "http://%s" : "http://%s:%u",
                    route_dialled_host(&upstream->route, host), upstream->route.port);
        stream_write_text(stream, origin);
    }
    if (!upstream->dialled.at_proxy || head->target[0] == '/')
        stream_write_text(stream, head->target);
    stream_write_text(stream, " HTTP/1.1\r\nHost: ");
    stream_write_text(stream, head->authority);
    stream_write_text(stream, "\r\n");

    const char *login = upstream->pool->gateway->rules->config->settings->proxy_authorization;
    if (upstream->dialled.at_proxy && *login) {
        stream_write_text(stream, "Proxy-Authorization: ");
        stream_write_text(stream, login);
        stream_write_text(stream, "\r\n");
    }
}

static bool expects_body(const char *method)
{
    return text_equal(method, "POST") || text_equal(method, "PUT") || text_equal(method, "PATCH");
}

static void start_request(struct http1_server *server, struct exchange *exchange)
{
    const struct head *head = &exchange->request.head;
    server->chunked = !head->bodyless && head->length == HEAD_NO_LENGTH;
    server->request_written = false;
    /* A server that ignores a body it did not expect would read it as a request never judged. */
    server->reusable = head->bodyless || expects_body(head->method);
    write_request_line(server->upstream, head);
    http1_write_fields(&server->upstream->stream, head, server->chunked,
                       server->reusable ? NULL : "close");
    http1_parser_expect_response(&server->parser, text_equal(head->method, "HEAD"));
    exchange->ends[SIDE_SERVER].started = true;
}

static int read_response(struct http1_server *server, struct exchange *exchange, struct error *err)
{
    struct stream *stream = &server->upstream->stream;
    struct message *response = &exchange->response;
    while (!response->ended) {
        switch (http1_parse(&server->parser, &stream->in, stream->ended && !stream->broken,
                            response, err)) {
        case HTTP1_FAILED:
            return error_wrap(err, "its response");
        case HTTP1_WAITING:
            if (stream->ended && message_has_room(response))
                return error_set(err, ERROR_UNAVAILABLE, "the connection was reset");
            return 0;
        case HTTP1_HEAD:
            if (exchange_publish_response(exchange, err) < 0)
                return -1;
            if (response->head.websocket) {
                exchange->request.ended = false; /* its body is now the guest's frames */
                return 0;
            }
            break;
        case HTTP1_END:
            if (response->has_head)
                message_end(response);
            else
                http1_parser_expect_response(&server->parser,
                                             text_equal(exchange->request.head.method, "HEAD"));
            break;
        }
    }
    return 0;
}

static int closed(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "the connection closed");
}

static int relay(struct stream *stream, struct exchange *exchange, struct error *err)
{
    if (http1_relay(stream, &exchange->response, &exchange->request, err) < 0)
        return -1;
    return stream->finished && exchange->response.ended ? closed(err) : 0;
}

/* A server may answer before it has read the whole request, and then reads on only if all is well.
 */
static int finish(struct http1_server *server, struct exchange *exchange, struct error *err)
{
    struct stream *stream = &server->upstream->stream;
    bool healthy = server->parser.keep_alive && !stream->ended && !stream->write_failed &&
                   queue_size(&stream->in) == 0;
    if (healthy && !server->request_written && exchange->response.head.status < 300)
        return 0;
    exchange_leave(exchange, SIDE_SERVER);
    server->upstream->reused = true;
    return healthy && server->request_written && server->reusable ? 0 : closed(err);
}

static int advance(struct http1_server *server, struct exchange *exchange, struct error *err)
{
    struct stream *stream = &server->upstream->stream;
    if (exchange->abandoned || exchange->cut)
        return closed(err);
    if (exchange->response.has_head && exchange->response.head.websocket)
        return relay(stream, exchange, err);

    if (!server->request_written)
        server->request_written = http1_write_body(stream, &exchange->request, server->chunked);
    if (server->request_written && exchange->guest_hung_up) {
        server->reusable = false;
        stream_finish(stream);
    }
    if (read_response(server, exchange, err) < 0)
        return -1;
    if (exchange->response.has_head && exchange->response.head.websocket)
        return relay(stream, exchange, err);
    return exchange->response.ended ? finish(server, exchange, err) : 0;
}

static int pump_server(void *state, struct error *err)
{
    struct http1_server *server = state;
    struct upstream *upstream = server->upstream;
    struct stream *stream = &upstream->stream;
    stream_fill(stream);

    struct exchange *exchange =
        server_has_room(server) ? NULL : exchange_of(upstream->exchanges.next, SIDE_SERVER);
    if (!exchange || !exchange->ends[SIDE_SERVER].started) {
        if (stream->ended || queue_size(&stream->in) > 0)
            return closed(err);
        enum clearance clearance = exchange ? inject_secrets(exchange) : CLEARANCE_WAIT;
        if (clearance == CLEARANCE_REFUSED)
            exchange_leave(exchange, SIDE_SERVER);
        if (clearance == CLEARANCE_GO)
            start_request(server, exchange);
        else
            exchange = NULL;
    }
    if (exchange && advance(server, exchange, err) < 0)
        return -1;
    stream_flush(stream);
    return 0;
}

const struct server_codec http1_server_codec = {
    .open = open_server,
    .has_room = server_has_room,
    .pump = pump_server,
    .close = close_server,
};
