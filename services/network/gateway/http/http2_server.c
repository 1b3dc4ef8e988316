#include "lib/text/quantity.h"
#include "services/network/gateway/codec.h"
#include "services/network/gateway/http/http2.h"
#include "services/network/gateway/inject.h"
#include "services/network/gateway/upstream.h"

struct http2_server {
    struct http2 http2;
    struct upstream *upstream;
};

static int on_head(struct http2 *http2, struct exchange *exchange, struct error *err)
{
    if (head_settle(&exchange->response.head, &exchange->arena, err) < 0)
        return error_wrap(err, "its response");
    return exchange_publish_response(exchange, err);
}

static void on_close(struct http2 *http2, struct exchange *exchange, uint32_t code,
                     const struct error *cause)
{
    struct upstream *upstream = CONTAINER_OF(http2, struct http2_server, http2)->upstream;
    if (exchange->response.ended) {
        upstream->reused = true;
        exchange_leave(exchange, SIDE_SERVER);
    } else if (code == NGHTTP2_REFUSED_STREAM) {
        upstream_give_up(upstream, exchange, true, cause);
    } else {
        exchange_fail(exchange, cause);
    }
}

static const struct http2_role role = {
    .side = SIDE_SERVER,
    /* A download's speed is at most this for each round trip. */
    .stream_window = 2 * MIB,
    .on_head = on_head,
    .on_close = on_close,
};

static void *open_server(struct upstream *upstream)
{
    struct http2_server *server = malloc(sizeof(*server));
    if (!server || http2_open(&server->http2, &role, &upstream->stream) < 0) {
        free(server);
        return NULL;
    }
    server->upstream = upstream;
    return server;
}

static void close_server(void *state)
{
    http2_close(&((struct http2_server *)state)->http2);
    free(state);
}

/* nghttp2 queues what exceeds the server's limit on streams. */
static bool server_has_room(void *state)
{
    return nghttp2_session_check_request_allowed(((struct http2_server *)state)->http2.session);
}

static void start(struct http2_server *server, struct exchange *exchange)
{
    enum clearance clearance = inject_secrets(exchange);
    if (clearance == CLEARANCE_REFUSED) {
        exchange_leave(exchange, SIDE_SERVER);
    } else if (clearance == CLEARANCE_GO && http2_start(&server->http2, exchange) < 0) {
        struct error cause;
        error_record(&cause, ERROR_UNAVAILABLE, "its connection takes no more requests");
        upstream_give_up(server->upstream, exchange, true, &cause);
    }
}

static int pump_server(void *state, struct error *err)
{
    struct http2_server *server = state;
    if (http2_receive(&server->http2, err) < 0)
        return -1;
    LIST_EACH (link, &server->upstream->exchanges) {
        struct exchange *exchange = exchange_of(link, SIDE_SERVER);
        if (!exchange->ends[SIDE_SERVER].started)
            start(server, exchange);
        else if (exchange->abandoned || exchange->cut)
            http2_reset(&server->http2, exchange, NGHTTP2_CANCEL);
        else
            http2_catch_up(&server->http2, exchange);
    }
    return http2_send(&server->http2, err);
}

const struct server_codec http2_server_codec = {
    .open = open_server,
    .has_room = server_has_room,
    .pump = pump_server,
    .close = close_server,
};
