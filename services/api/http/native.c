#include "services/api/http/native.h"

#include <string.h>

#include "lib/rpc/health.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/http/exchange.h"
#include "services/api/http/openapi.h"
#include "services/api/http/reply.h"

#define HEALTH_TIMEOUT_MS 10000

struct native {
    struct rpc_channel *channel;
    struct buffer openapi;
};

static void serve_health(const struct native *native, struct http_request *request)
{
    static const char healthy[] = "{\"status\":\"ok\"}\n";
    struct error err;
    if (rpc_health_ask(native->channel, HEALTH_TIMEOUT_MS, &err) < 0)
        reply_error_as(request, 503, &err);
    else
        http_respond(request, 200, "application/json", healthy, strlen(healthy));
}

/* The pages that need no key. Returns false if the path is not one of them. */
static bool serve_public_page(const struct native *native, struct http_request *request)
{
    if (text_equal(http_path(request), "/healthz"))
        serve_health(native, request);
    else if (text_equal(http_path(request), "/openapi.json"))
        http_respond(request, 200, "application/json", native->openapi.data, native->openapi.size);
    else
        return false;
    return true;
}

static void refuse_unrouted(struct http_request *request)
{
    const char *path = http_path(request);
    AUTO(buffer_free) struct buffer allowed = {0};
    router_allowed_methods(path, &allowed);
    if (text_equal(path, "/healthz") || text_equal(path, "/openapi.json"))
        buffer_append_text(&allowed, "GET, HEAD");

    struct error err;
    if (allowed.size == 0) {
        error_record(&err, ERROR_NOT_FOUND, "there is no route %.200s; /openapi.json lists them",
                     path);
        reply_error(request, &err);
        return;
    }
    error_record(&err, ERROR_UNSUPPORTED, "%.200s takes %s, not %.20s", path, allowed.data,
                 http_method(request));
    http_add_header(request, "Allow", allowed.data);
    reply_error_as(request, 405, &err);
}

static const struct transfer *choose_transfer(const struct native_route *route,
                                              struct http_request *request, const char **out_call)
{
    *out_call = route->call;
    if (route->events_call && http_header_has(request, "Accept", "text/event-stream")) {
        *out_call = route->events_call;
        return &events_transfer;
    }
    switch (route->kind) {
    case ROUTE_INPUT:
        return http_header_has(request, "Content-Type", "application/octet-stream")
                   ? &raw_input_transfer
                   : &waiting_transfer;
    case ROUTE_WAIT:
        return &waiting_transfer;
    case ROUTE_EVENTS:
        return &events_transfer;
    case ROUTE_DOWNLOAD:
        return &download_transfer;
    case ROUTE_UPLOAD:
        return &upload_transfer;
    case ROUTE_TUNNEL:
        return &tunnel_transfer;
    default:
        return &unary_transfer;
    }
}

static void fail(struct exchange *exchange, const struct error *failure)
{
    if (exchange->body_too_large)
        reply_error_as(exchange->http, 413, failure);
    else
        reply_error(exchange->http, failure);
}

static int start_exchange(const struct native *native, struct exchange *exchange, struct error *err)
{
    /* The api checks the key. This only spares a caller with none from sending its body. */
    if (!http_header(exchange->http, "Authorization"))
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "no API key: send the header \"Authorization: Bearer KEY\"");
    const char *coding = http_header(exchange->http, "Content-Encoding");
    if (coding && strcasecmp(coding, "identity") != 0)
        return error_set(err, ERROR_INVALID, "send the body as it is, with no Content-Encoding");

    const char *call;
    exchange->transfer = choose_transfer(exchange->match.route, exchange->http, &call);
    if (exchange_prepare(exchange, native->channel, call, err) < 0)
        return -1;
    return exchange->transfer->begin(exchange, err);
}

static void *on_begin(struct http_request *request, void *context)
{
    const char *method = text_equal(http_method(request), "HEAD") ? "GET" : http_method(request);
    if (text_equal(method, "GET") && serve_public_page(context, request))
        return NULL;
    struct exchange *exchange = arena_alloc(http_arena(request), 1, sizeof(*exchange));
    if (!exchange)
        return NULL;
    if (!router_match(method, http_path(request), &exchange->match)) {
        refuse_unrouted(request);
        return NULL;
    }

    struct error err;
    exchange->http = request;
    if (start_exchange(context, exchange, &err) < 0)
        fail(exchange, &err);
    return exchange;
}

static void on_receive(void *state, const void *data, size_t size)
{
    struct exchange *exchange = state;
    struct error err;
    if (exchange->transfer->receive(exchange, data, size, &err) < 0)
        fail(exchange, &err);
}

static void on_finish(void *state)
{
    struct exchange *exchange = state;
    struct error err;
    if (exchange->transfer->finish(exchange, &err) < 0)
        fail(exchange, &err);
}

static void on_release(void *state)
{
    exchange_release(state);
}

static void close_native(void *context)
{
    struct native *native = context;
    buffer_free(&native->openapi);
    free(native);
}

static int open_native(const struct door_inside *inside, void **out_context, struct error *err)
{
    struct native *native = calloc(1, sizeof(*native));
    if (!native)
        return error_no_memory(err);
    native->channel = inside->self;
    if (openapi_write(&native->openapi, err) < 0) {
        close_native(native);
        return -1;
    }
    *out_context = native;
    return 0;
}

const struct door native_door = {
    .application = {.begin = on_begin,
                    .receive = on_receive,
                    .finish = on_finish,
                    .release = on_release},
    .open = open_native,
    .close = close_native,
};
