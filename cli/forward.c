#include "cli/forward.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "cli/client/api.h"
#include "cli/client/connection.h"
#include "cli/output.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"

#define PIECE_SIZE (64 * KIB)
#define OUT_OF_DESCRIPTORS_MS 100

struct visitor {
    int fd;
    Berth__V1__PortRef target;
};

/* One direction of a connection. */
struct flow {
    struct connection *from, *to;
    struct buffer held;
    bool ended;
};

int forward_listen(uint16_t *port, struct error *err)
{
    const int on = 1;
    struct sockaddr_in address = {AF_INET, htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    AUTO(drop_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return error_errno(err, errno, "listen on 127.0.0.1:%u", *port);
    *port = ntohs(address.sin_port);
    return take_fd(&fd);
}

/* Returns 1 if it got anywhere, 0 if it must wait, or -1. */
static int advance(struct flow *flow, struct error *err)
{
    if (flow->ended)
        return 0;
    char piece[PIECE_SIZE];
    bool sends = flow->held.size > 0;
    ssize_t count = sends ? connection_send(flow->to, flow->held.data, flow->held.size, err)
                          : connection_receive(flow->from, piece, sizeof(piece), err);
    if (count < 0)
        return count == CONNECTION_AGAIN ? 0 : -1;
    if (sends)
        buffer_consume(&flow->held, (size_t)count);
    else
        buffer_append(&flow->held, piece, (size_t)count);
    flow->ended = !sends && count == 0;
    if (flow->ended)
        (void)shutdown(connection_fd(flow->to), SHUT_WR);
    return buffer_check(&flow->held, err) < 0 ? -1 : 1;
}

static struct pollfd awaited(const struct flow *flow)
{
    if (flow->ended)
        return (struct pollfd){.fd = -1};
    if (flow->held.size > 0)
        return (struct pollfd){.fd = connection_fd(flow->to), .events = POLLOUT};
    return (struct pollfd){.fd = connection_fd(flow->from), .events = POLLIN};
}

static int carry(struct flow *inward, struct flow *outward, struct error *err)
{
    while (!inward->ended || !outward->ended) {
        /* A guest that takes no more may still have an answer on its way. */
        int in = advance(inward, err);
        if (in < 0 && inward->held.size == 0)
            return -1;
        inward->ended |= in < 0;
        int out = advance(outward, err);
        if (out < 0)
            return -1;
        struct pollfd watches[] = {awaited(inward), awaited(outward)};
        if (in == 0 && out == 0)
            (void)poll(watches, COUNT_OF(watches), -1);
    }
    return 0;
}

static void drop_api(struct api **api)
{
    api_close(*api);
}

static void drop_flow(struct flow *flow)
{
    buffer_free(&flow->held);
}

static int tunnel(struct connection *local, const Berth__V1__PortRef *target, struct error *err)
{
    const struct api_request request = {.route = "GET /sandboxes/{sandbox_id}/ports/{port}:connect",
                                        .message = &target->base,
                                        .headers = "Connection: Upgrade\r\nUpgrade: berth-tcp\r\n"};
    AUTO(drop_api) struct api *api = NULL;
    AUTO(drop_flow) struct flow outward = {.to = local};
    if (api_open(&api, err) < 0 ||
        !(outward.from = api_upgrade(api, &request, &outward.held, err))) {
        output_note("%s", err->message);
        return -1;
    }
    AUTO(drop_flow) struct flow inward = {.from = local, .to = outward.from};
    return carry(&inward, &outward, err);
}

static void *serve_visitor(void *argument)
{
    AUTO(drop_memory) struct visitor *visitor = argument;
    struct connection *local = connection_adopt(visitor->fd);
    struct error err;
    const struct linger reset = {.l_onoff = 1};
    if (local && tunnel(local, &visitor->target, &err) < 0)
        (void)setsockopt(visitor->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    connection_close(local);
    return NULL;
}

int forward_serve(int listener, const Berth__V1__PortRef *target, struct error *err)
{
    for (;;) {
        AUTO(drop_memory) struct visitor *visitor = malloc(sizeof(*visitor));
        if (!visitor)
            return error_no_memory(err);
        *visitor =
            (struct visitor){accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), *target};
        if (visitor->fd < 0) {
            if (errno == EMFILE || errno == ENFILE)
                clock_sleep_ms(OUT_OF_DESCRIPTORS_MS);
        } else if (thread_start(serve_visitor, visitor, NULL, err) < 0) {
            output_note("%s", err->message);
            drop_fd(&visitor->fd);
        } else {
            (void)TAKE(visitor);
        }
    }
}
