#include "services/network/gateway/upstream.h"

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/codec.h"
#include "services/network/gateway/rules.h"
#include "services/network/gateway/tls/tls.h"

#define HANDSHAKE_TIMEOUT_MS 30000
#define IDLE_TIMEOUT_MS 60000
#define ATTEMPTS_MAX 4
/* One HTTP/2 connection of the guest's may need many to a server that has only HTTP/1.1. */
#define UPSTREAMS_PER_CONNECTION 2
#define UPSTREAMS_SPARE 128

static void run(struct task *task);

static struct upstream *upstream_new(struct upstream_pool *pool, const struct route *route)
{
    struct gateway *gateway = pool->gateway;
    if (gateway->upstream_count >=
        UPSTREAMS_PER_CONNECTION * gateway->rules->max_connections + UPSTREAMS_SPARE)
        return NULL;
    struct upstream *upstream = malloc(sizeof(*upstream));
    if (!upstream)
        return NULL;
    *upstream = (struct upstream){.pool = pool, .route = *route, .generation = gateway->generation};
    upstream->dial = dial_new(gateway, &upstream->route, !route->tls && !pool->offers_http2,
                              &upstream->task, &upstream->stream);
    if (!upstream->dial) {
        free(upstream);
        return NULL;
    }
    list_init(&upstream->exchanges);
    task_start(&upstream->task, &gateway->loop, run);
    stream_init(&upstream->stream, &upstream->task);
    list_append(&pool->upstreams, &upstream->in_pool);
    gateway->upstream_count++;
    return upstream;
}

static void upstream_free(struct upstream *upstream)
{
    if (upstream->state)
        upstream->codec->close(upstream->state);
    LIST_EACH (link, &upstream->exchanges)
        exchange_leave(exchange_of(link, SIDE_SERVER), SIDE_SERVER);
    dial_free(upstream->dial);
    stream_close(&upstream->stream, false);
    task_stop(&upstream->task);
    list_remove(&upstream->in_pool);
    upstream->pool->gateway->upstream_count--;
    free(upstream);
}

static bool has_room(struct upstream *upstream)
{
    if (upstream->state)
        return upstream->codec->has_room(upstream->state);
    return upstream->pool->offers_http2 || list_is_empty(&upstream->exchanges);
}

void upstream_pool_send(struct upstream_pool *pool, struct exchange *exchange)
{
    struct upstream *chosen = NULL;
    LIST_EACH (link, &pool->upstreams) {
        struct upstream *upstream = CONTAINER_OF(link, struct upstream, in_pool);
        if (!chosen && route_equal(&upstream->route, &exchange->route) && has_room(upstream))
            chosen = upstream;
    }
    if (!chosen)
        chosen = upstream_new(pool, &exchange->route);
    if (!chosen) {
        exchange_answer(exchange, 503, "Berth has too many connections open for this sandbox.",
                        NULL);
        return;
    }
    exchange->attempts++;
    exchange_join(exchange, SIDE_SERVER, &chosen->task, &chosen->exchanges);
    task_wake(&chosen->task);
}

static void send_elsewhere(struct upstream *upstream, struct exchange *exchange)
{
    exchange_unjoin(exchange);
    upstream_pool_send(upstream->pool, exchange);
}

static bool is_idempotent(const struct head *request)
{
    return text_equal(request->method, "GET") || text_equal(request->method, "HEAD") ||
           text_equal(request->method, "OPTIONS");
}

void upstream_give_up(struct upstream *upstream, struct exchange *exchange, bool unprocessed,
                      const struct error *cause)
{
    const struct message *request = &exchange->request, *response = &exchange->response;
    bool untouched = request->taken == 0 && !response->has_head && !response->head.status;
    bool harmless = unprocessed || !exchange->ends[SIDE_SERVER].started ||
                    (upstream->reused && is_idempotent(&request->head));
    if (upstream->state && untouched && harmless && exchange->attempts < ATTEMPTS_MAX &&
        exchange->ends[SIDE_GUEST].task && !exchange->guest_hung_up &&
        cause->kind != ERROR_DENIED) {
        send_elsewhere(upstream, exchange);
    } else {
        exchange->unprocessed = unprocessed && !response->has_head;
        exchange_fail(exchange, cause);
    }
}

static int open_codec(struct upstream *upstream, bool http2, struct error *err)
{
    upstream->pool->offers_http2 &= http2;
    upstream->codec = http2 ? &http2_server_codec : &http1_server_codec;
    upstream->state = upstream->codec->open(upstream);
    if (!upstream->state)
        return error_no_memory(err);

    /* They had all been waiting in the hope of HTTP/2. */
    LIST_EACH (link, &upstream->exchanges) {
        if (!http2 && link != upstream->exchanges.next)
            send_elsewhere(upstream, exchange_of(link, SIDE_SERVER));
    }
    return 1;
}

/* Returns 1 once there is a codec, 0 until then, or -1. */
static int establish(struct upstream *upstream, struct error *err)
{
    struct upstream_pool *pool = upstream->pool;
    if (upstream->dial) {
        int result = dial_step(upstream->dial, &upstream->dialled, err);
        if (result <= 0)
            return result;
        dial_free(TAKE(upstream->dial));
        if (!upstream->route.tls)
            return open_codec(upstream, pool->offers_http2, err);
        if (tls_connect(pool->gateway->tls, &upstream->stream, upstream->route.name,
                        pool->offers_http2, err) < 0)
            return -1;
        task_set_timeout(&upstream->task, HANDSHAKE_TIMEOUT_MS);
    }
    int result = stream_handshake(&upstream->stream, err);
    stream_send(&upstream->stream);
    if (result == 0 && upstream->task.expired)
        return error_set(err, ERROR_DEADLINE, "its TLS handshake timed out");
    return result <= 0 ? result : open_codec(upstream, tls_is_http2(&upstream->stream), err);
}

/* An exchange that the guest has yet to notice was cut must not start meanwhile. */
static void drop_unwanted(struct upstream *upstream)
{
    LIST_EACH (link, &upstream->exchanges) {
        struct exchange *exchange = exchange_of(link, SIDE_SERVER);
        if ((exchange->abandoned || exchange->cut) && !exchange->ends[SIDE_SERVER].started)
            exchange_leave(exchange, SIDE_SERVER);
    }
}

static int work(struct upstream *upstream, struct error *err)
{
    struct gateway *gateway = upstream->pool->gateway;
    if (upstream->generation != gateway->generation) {
        upstream->generation = gateway->generation;
        if (dial_recheck(gateway, &upstream->route, &upstream->dialled, err) < 0)
            return -1;
    }
    drop_unwanted(upstream);
    if (list_is_empty(&upstream->exchanges) && (!upstream->state || upstream->task.expired))
        return error_set(err, ERROR_CANCELLED, "it is not needed");

    int result = upstream->state ? 1 : establish(upstream, err);
    if (result <= 0)
        return result;
    if (upstream->codec->pump(upstream->state, err) < 0)
        return -1;
    if (list_is_empty(&upstream->exchanges))
        task_set_timeout(&upstream->task, IDLE_TIMEOUT_MS);
    else
        task_clear_timeout(&upstream->task);
    return 0;
}

static void run(struct task *task)
{
    struct upstream *upstream = CONTAINER_OF(task, struct upstream, task);
    struct error err;
    if (work(upstream, &err) == 0)
        return;
    list_remove(&upstream->in_pool);
    LIST_EACH (link, &upstream->exchanges)
        upstream_give_up(upstream, exchange_of(link, SIDE_SERVER), false, &err);
    upstream_free(upstream);
}

void upstream_pool_init(struct upstream_pool *pool, struct gateway *gateway, bool offers_http2)
{
    *pool = (struct upstream_pool){.gateway = gateway, .offers_http2 = offers_http2};
    list_init(&pool->upstreams);
}

void upstream_pool_close(struct upstream_pool *pool)
{
    LIST_EACH (link, &pool->upstreams)
        upstream_free(CONTAINER_OF(link, struct upstream, in_pool));
}
