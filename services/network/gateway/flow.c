#include "services/network/gateway/flow.h"

#include <unistd.h>

#include "lib/text/text.h"
#include "services/network/gateway/judge.h"
#include "services/network/gateway/refusal.h"
#include "services/network/gateway/session.h"
#include "services/network/gateway/sniff.h"
#include "services/network/gateway/tls/leaves.h"
#include "services/network/gateway/tls/tls.h"
#include "services/network/gateway/tunnel.h"

/* From a connection's start to its first request's start, or to the end of its TLS hello. */
#define OPENING_TIMEOUT_MS 30000
/* From there. curl reads its authorities in mid-handshake, which a busy guest does slowly. */
#define HANDSHAKE_TIMEOUT_MS 180000

struct flow {
    struct task task;
    struct gateway *gateway;
    uint64_t generation;
    struct stream stream;
    struct route route;
    /* Setting the next step, and returning its result, goes on to it. */
    enum pump_result (*step)(struct flow *flow);
    bool inspected;
    struct tls_hello hello;
    struct waiter leaf_waiter;
    struct tunnel *tunnel;
    struct session *session;
};

static enum pump_result go_to(struct flow *flow, enum pump_result (*step)(struct flow *))
{
    flow->step = step;
    return step(flow);
}

static enum pump_result keep_waiting(const struct flow *flow)
{
    return flow->task.expired ? PUMP_RESET : PUMP_GOING;
}

static enum pump_result carry_tunnel(struct flow *flow)
{
    return tunnel_pump(flow->tunnel);
}

static enum pump_result start_tunnel(struct flow *flow)
{
    flow->tunnel = tunnel_new(flow->gateway, &flow->task, &flow->stream, &flow->route);
    return flow->tunnel ? go_to(flow, carry_tunnel) : PUMP_RESET;
}

static enum pump_result carry_session(struct flow *flow)
{
    return session_pump(flow->session);
}

static enum pump_result start_session(struct flow *flow, bool http2)
{
    task_clear_timeout(&flow->task);
    flow->session = session_new(flow->gateway, &flow->task, &flow->stream, &flow->route, http2);
    return flow->session ? go_to(flow, carry_session) : PUMP_RESET;
}

static enum pump_result finish_handshake(struct flow *flow)
{
    struct error ignored;
    int result = stream_handshake(&flow->stream, &ignored);
    stream_send(&flow->stream);
    if (result <= 0)
        return result < 0 ? PUMP_DONE : keep_waiting(flow);
    return start_session(flow, tls_is_http2(&flow->stream));
}

static enum pump_result refuse_handshake(struct flow *flow, int alert)
{
    tls_refuse(&flow->hello, alert);
    return go_to(flow, finish_handshake);
}

static enum pump_result await_leaf(struct flow *flow)
{
    struct gateway *gateway = flow->gateway;
    ProtobufCBinaryData leaf;
    int found = leaves_find(gateway->leaves, flow->route.name, &flow->leaf_waiter, &leaf);
    if (found == 0)
        return keep_waiting(flow);
    if (found < 0 || !tls_present(gateway->tls, &flow->stream, &flow->hello, leaf.data, leaf.len))
        return refuse_handshake(flow, SSL_AD_INTERNAL_ERROR);
    return go_to(flow, finish_handshake);
}

static enum pump_result await_hello(struct flow *flow)
{
    struct error ignored;
    int result = stream_handshake(&flow->stream, &ignored);
    if (result == 0 && !flow->hello.seen)
        return keep_waiting(flow);

    /* What is no hello at all has no name, like a hello without one. */
    TEXT_COPY(flow->route.name, flow->hello.name);
    struct ruling ruling = judge_hello(flow->gateway->rules, &flow->route);
    if (ruling.handling == HANDLING_TUNNEL) {
        stream_drop_tls(&flow->stream);
        return start_tunnel(flow);
    }
    stream_keep_tls(&flow->stream);
    if (ruling.handling == HANDLING_INSPECT) {
        flow->route.tls = true;
        task_set_timeout(&flow->task, HANDSHAKE_TIMEOUT_MS);
        return go_to(flow, await_leaf);
    }
    refusal_record_verdict(flow->gateway, &flow->route, NULL, &ruling.verdict, NULL);
    return result < 0 ? PUMP_RESET : refuse_handshake(flow, SSL_AD_ACCESS_DENIED);
}

static enum pump_result handle_unknown(struct flow *flow)
{
    struct ruling ruling = judge_hello(flow->gateway->rules, &flow->route);
    if (ruling.handling == HANDLING_TUNNEL)
        return start_tunnel(flow);
    /* It may be a malformed request, which deserves its 400. */
    refusal_record_verdict(flow->gateway, &flow->route, NULL, &ruling.verdict, NULL);
    return start_session(flow, false);
}

static enum pump_result await_first_bytes(struct flow *flow)
{
    char first[SNIFF_SIZE];
    bool all;
    size_t size = stream_peek(&flow->stream, first, sizeof(first), &all);
    enum sniffed sniffed = sniff(first, size);
    if (sniffed == SNIFFED_TOO_LITTLE && !all)
        return keep_waiting(flow);
    if (size == 0)
        return PUMP_DONE;
    if (sniffed == SNIFFED_HTTP1 || sniffed == SNIFFED_HTTP2)
        return start_session(flow, sniffed == SNIFFED_HTTP2);
    if (sniffed != SNIFFED_TLS)
        return handle_unknown(flow);

    struct error ignored;
    if (tls_accept(flow->gateway->tls, &flow->stream, &flow->hello, &ignored) < 0)
        return PUMP_RESET;
    return go_to(flow, await_hello);
}

static enum pump_result begin(struct flow *flow)
{
    struct gateway *gateway = flow->gateway;
    if (gateway->connection_count > gateway->rules->max_connections) {
        refusal_record(gateway, &flow->route, NULL, "the sandbox has too many connections", NULL);
        return PUMP_RESET;
    }
    struct ruling ruling = judge_connection(gateway->rules, gateway->book, &flow->route);
    if (ruling.handling == HANDLING_TUNNEL)
        return start_tunnel(flow);
    if (ruling.handling == HANDLING_REFUSE) {
        refusal_record_verdict(gateway, &flow->route, NULL, &ruling.verdict, NULL);
        return PUMP_RESET;
    }
    /* From here on, the only name is the one that the connection gives. */
    flow->route.name[0] = '\0';
    flow->route.by_name = false;
    flow->inspected = true;
    task_set_timeout(&flow->task, OPENING_TIMEOUT_MS);
    return go_to(flow, await_first_bytes);
}

/* A session stands, since its next request will be judged, and refused with an explanation. */
static bool stands_under_new_policy(struct flow *flow)
{
    struct gateway *gateway = flow->gateway;
    if (flow->session)
        session_recheck(flow->session);
    if (!flow->tunnel ||
        (judge_tunnel_stands(gateway->rules, gateway->book, &flow->route, flow->inspected) &&
         tunnel_address_stands(flow->tunnel)))
        return true;
    refusal_record(gateway, &flow->route, NULL, "cut by a change of policy", NULL);
    return false;
}

static void flow_free(struct flow *flow, bool reset)
{
    session_free(flow->session);
    tunnel_free(flow->tunnel, reset);
    list_remove(&flow->leaf_waiter.link);
    stream_close(&flow->stream, reset);
    task_stop(&flow->task);
    flow->gateway->connection_count--;
    free(flow);
}

static void run(struct task *task)
{
    struct flow *flow = CONTAINER_OF(task, struct flow, task);
    bool stands = flow->generation == flow->gateway->generation || stands_under_new_policy(flow);
    flow->generation = flow->gateway->generation;
    enum pump_result result = stands ? flow->step(flow) : PUMP_RESET;
    if (result != PUMP_GOING)
        flow_free(flow, result == PUMP_RESET);
}

void flow_accept(struct gateway *gateway, int fd)
{
    struct flow *flow = malloc(sizeof(*flow));
    if (!flow) {
        (void)close(fd);
        return;
    }
    *flow = (struct flow){.gateway = gateway, .step = begin, .leaf_waiter.task = &flow->task};
    gateway->connection_count++;
    task_start(&flow->task, &gateway->loop, run);
    stream_init(&flow->stream, &flow->task);
    flow->stream.read_meter = &gateway->upload;
    flow->stream.write_meter = &gateway->download;

    /* The listener is transparent, so this end has the address that the guest dialled. */
    struct sockaddr_storage local = {0};
    socklen_t size = sizeof(local);
    struct error ignored;
    if (stream_open(&flow->stream, fd, &ignored) < 0 ||
        getsockname(fd, (struct sockaddr *)&local, &size) < 0 ||
        !address_from_socket((struct sockaddr *)&local, &flow->route.address, &flow->route.port))
        flow_free(flow, true);
    else
        run(&flow->task); /* now, so that the limit counts only those that came before it */
}
