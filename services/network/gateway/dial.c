#include "services/network/gateway/dial.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/dns/resolver.h"
#include "services/network/gateway/http/http1_parser.h"
#include "services/network/gateway/judge.h"

#define ADDRESSES_MAX 8
#define NEXT_ADDRESS_MS 4000
#define CONNECT_TIMEOUT_MS 30000
#define KEEPALIVE_SECONDS 60

struct dial {
    struct gateway *gateway;
    const struct route *route;
    bool plain_http, proxied;
    struct task *task;
    struct stream *stream;
    /* Returns 1 once it has set the next step, or NULL at the end; otherwise as dial_step(). */
    int (*step)(struct dial *dial, struct error *err);
    struct dial_result result;

    struct lookup *lookup;
    ldns_rr_type type;
    struct address addresses[ADDRESSES_MAX];
    size_t count, next;
    uint16_t port;

    struct arena arena;
    struct http1_parser parser;
    struct message reply;
};

static int await_proxy(struct dial *dial, struct error *err)
{
    stream_fill(dial->stream);
    stream_flush(dial->stream);
    enum http1_event event =
        http1_parse(&dial->parser, &dial->stream->in, dial->stream->ended, &dial->reply, err);
    if (event == HTTP1_FAILED)
        return error_wrap(err, "the proxy's reply");
    if (event != HTTP1_HEAD)
        return dial->task->expired ? error_set(err, ERROR_DEADLINE, "the proxy did not reply") : 0;
    if (dial->reply.head.status / 100 != 2)
        return error_set(err, ERROR_UNAVAILABLE, "the proxy answered %d", dial->reply.head.status);
    dial->step = NULL;
    return 1;
}

static void ask_proxy(struct dial *dial)
{
    char host[NAME_SIZE], lines[2 * NAME_SIZE + 64];
    route_dialled_host(dial->route, host);
    text_format(lines, sizeof(lines), "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n", host,
                dial->route->port, host, dial->route->port);
    stream_write_text(dial->stream, lines);
    const char *authorization = dial->gateway->rules->config->settings->proxy_authorization;
    if (*authorization) {
        stream_write_text(dial->stream, "Proxy-Authorization: ");
        stream_write_text(dial->stream, authorization);
        stream_write_text(dial->stream, "\r\n");
    }
    stream_write_text(dial->stream, "\r\n");
    dial->reply.arena = &dial->arena;
    http1_parser_expect_response(&dial->parser, true);
    task_set_timeout(dial->task, CONNECT_TIMEOUT_MS);
    dial->step = await_proxy;
}

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof(value));
}

static int open_socket(struct dial *dial, const struct address *address, struct error *err)
{
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(address, dial->port, &to);
    AUTO(drop_fd) int fd = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(err, errno, "make a socket");
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Quiet streams have no timeout, so this finds dead servers and keeps NAT entries alive. */
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    if (connect(fd, (struct sockaddr *)&to, size) < 0 && errno != EINPROGRESS)
        return error_errno(err, errno, "connect");
    return stream_open(dial->stream, take_fd(&fd), err);
}

static int await_connection(struct dial *dial, struct error *err);

/* With no address left, it fails with what is in `err`. */
static int try_next_address(struct dial *dial, struct error *err)
{
    while (dial->next < dial->count) {
        const struct address *address = &dial->addresses[dial->next++];
        stream_close(dial->stream, false);
        if (open_socket(dial, address, err) < 0)
            continue;
        if (!dial->proxied)
            dial->result = (struct dial_result){.peer = *address, .has_peer = true};
        task_set_timeout(dial->task,
                         dial->next < dial->count ? NEXT_ADDRESS_MS : CONNECT_TIMEOUT_MS);
        dial->step = await_connection;
        return 1;
    }
    return dial->proxied ? error_wrap(err, "the proxy") : -1;
}

static int await_connection(struct dial *dial, struct error *err)
{
    int connected = stream_connected(dial->stream, err);
    if (connected == 0 && dial->task->expired)
        connected = error_set(err, ERROR_DEADLINE, "connecting timed out");
    if (connected <= 0)
        return connected < 0 ? try_next_address(dial, err) : 0;

    dial->step = NULL;
    dial->result.at_proxy = dial->proxied && dial->plain_http;
    if (dial->proxied && !dial->plain_http)
        ask_proxy(dial);
    return 1;
}

static int start_connecting(struct dial *dial, struct error *err)
{
    if (dial->proxied) {
        const Berth__V1__EgressSettings *settings = dial->gateway->rules->config->settings;
        dial->result = (struct dial_result){dial->addresses[0], .has_peer = dial->count > 0};
        dial->count = 0;
        for (size_t i = 0; i < settings->n_proxies && dial->count < ADDRESSES_MAX; i++) {
            dial->count +=
                address_parse(settings->proxies[i]->address, &dial->addresses[dial->count]);
            dial->port = (uint16_t)settings->proxies[i]->port;
        }
    }
    error_record(err, ERROR_UNAVAILABLE, "it has no address");
    return try_next_address(dial, err);
}

/* The address that the guest chose goes first, if the name really has it. */
static void add_address(struct dial *dial, const struct address *address)
{
    if (address_equal(address, &dial->route->address)) {
        dial->addresses[dial->count < ADDRESSES_MAX ? dial->count++ : 0] = dial->addresses[0];
        dial->addresses[0] = *address;
    } else if (dial->count < ADDRESSES_MAX) {
        dial->addresses[dial->count++] = *address;
    }
}

static int take_addresses(struct dial *dial, struct error *err)
{
    bool denied = false;
    struct address address;
    for (size_t i = 0; lookup_address(dial->lookup, i, &address); i++) {
        if (judge_address(dial->gateway->rules, dial->route, &address, err) < 0)
            denied = true;
        else
            add_address(dial, &address);
    }
    /* A proxy chooses among them itself, so all must pass. */
    return denied && (dial->proxied || dial->count == 0) ? -1 : 0;
}

static int start_lookup(struct dial *dial, ldns_rr_type type, struct error *err)
{
    lookup_drop(&dial->lookup);
    dial->type = type;
    dial->lookup = lookup_start(dial->gateway->resolver, dial->route->name, type, dial->task);
    return dial->lookup ? 1 : error_set(err, ERROR_UNAVAILABLE, "too many lookups are under way");
}

static int await_lookup(struct dial *dial, struct error *err)
{
    enum lookup_status status = lookup_status(dial->lookup);
    if (status == LOOKUP_PENDING)
        return 0;
    if (take_addresses(dial, err) < 0)
        return -1;
    if (dial->count == 0 && status == LOOKUP_ANSWERED && dial->type == LDNS_RR_TYPE_A)
        return start_lookup(dial, LDNS_RR_TYPE_AAAA, err);
    if (dial->count == 0 && !(dial->proxied && judge_is_for_proxy_to_find(dial->route->name)))
        return error_set(err, ERROR_UNAVAILABLE,
                         status == LOOKUP_FAILED ? "looking its name up failed"
                                                 : "its name has no address");
    return start_connecting(dial, err);
}

static int begin(struct dial *dial, struct error *err)
{
    const struct route *route = dial->route;
    dial->proxied = judge_is_proxied(dial->gateway->rules, route);
    task_clear_timeout(dial->task);
    if (route->by_name) {
        dial->step = await_lookup;
        return start_lookup(dial, LDNS_RR_TYPE_A, err);
    }
    if (judge_address(dial->gateway->rules, route, &route->address, err) < 0)
        return -1;
    add_address(dial, &route->address);
    return start_connecting(dial, err);
}

struct dial *dial_new(struct gateway *gateway, const struct route *route, bool plain_http,
                      struct task *task, struct stream *stream)
{
    struct dial *dial = malloc(sizeof(*dial));
    if (dial)
        *dial = (struct dial){.gateway = gateway,
                              .route = route,
                              .plain_http = plain_http,
                              .task = task,
                              .stream = stream,
                              .step = begin,
                              .port = route->port};
    return dial;
}

int dial_step(struct dial *dial, struct dial_result *out, struct error *err)
{
    while (dial->step) {
        int result = dial->step(dial, err);
        if (result <= 0)
            return result;
    }
    task_clear_timeout(dial->task);
    *out = dial->result;
    /* The policy may have changed since the address was chosen. */
    return dial_recheck(dial->gateway, dial->route, out, err) < 0 ? -1 : 1;
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    lookup_drop(&dial->lookup);
    http1_parser_free(&dial->parser);
    arena_free(&dial->arena);
    free(dial);
}

int dial_recheck(const struct gateway *gateway, const struct route *route,
                 const struct dial_result *result, struct error *err)
{
    return result->has_peer ? judge_address(gateway->rules, route, &result->peer, err) : 0;
}
