#include "guest/tunnel/service.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

#include "berth/v1/port.pb-c.h"
#include "lib/guestnet/guestnet.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/thread.h"

#define CONNECT_SECONDS 30
#define PIECE_SIZE (64 * KIB)

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* The call's thread carries bytes to the server, and a second one carries them back. */
struct tunnel {
    struct call *call;
    struct wire server;  /* only a socket to wait on */
    struct wire replies; /* a second descriptor of the call's connection */
    int stop_fd;         /* ends every wait of both threads */
    atomic_bool replied; /* the second thread has ended */
    struct error reply_failure;
};

/* Returns -1 with errno set. */
static int dial_address(const union address *address)
{
    const struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    const int on = 1;
    union address own = {0};
    socklen_t size = sizeof(own);
    AUTO(drop_fd) int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        connect(fd, &address->any, sizeof(*address)) < 0 || getsockname(fd, &own.any, &size) < 0)
        return -1;
    /* A socket that is given the very port that it dials connects to itself. */
    errno = ECONNREFUSED;
    return own.v4.sin_port == address->v4.sin_port ? -1 : take_fd(&fd);
}

static int dial(uint32_t number, struct error *err)
{
    if (number < 1 || number > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "port must be from 1 to 65535");
    in_port_t port = htons((uint16_t)number);
    const union address addresses[] = {
        {.v4 = {AF_INET, port, .sin_addr = {htonl(INADDR_LOOPBACK)}}},
        {.v6 = {AF_INET6, port, .sin6_addr = IN6ADDR_LOOPBACK_INIT}},
        {.v4 = {AF_INET, port, .sin_addr = {inet_addr(GUESTNET_EGRESS_GUEST_IP)}}},
    };
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        int fd = dial_address(&addresses[i]);
        if (fd >= 0)
            return fd;
        if (errno == EINPROGRESS)
            return error_set(err, ERROR_PRECONDITION, "port %u took no connection in %d seconds",
                             number, CONNECT_SECONDS);
    }
    return error_set(err, ERROR_PRECONDITION, "nothing listens on port %u", number);
}

static int carry_replies(struct tunnel *tunnel, struct error *err)
{
    uint8_t piece[PIECE_SIZE];
    Berth__V1__TunnelReply reply = BERTH__V1__TUNNEL_REPLY__INIT;
    while (!reply.end) {
        if (wire_wait(&tunnel->server, POLLIN, err) < 0)
            return -1;
        ssize_t size = recv(tunnel->server.fd, piece, sizeof(piece), MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            continue;
        if (size < 0)
            return error_set(err, ERROR_PRECONDITION, "the server in the guest broke off: %s",
                             strerrordesc_np(errno));
        reply.data = (ProtobufCBinaryData){(size_t)size, piece};
        reply.end = size == 0;
        if (wire_send(&tunnel->replies, WIRE_MESSAGE, &reply.base, err) < 0 ||
            wire_flush(&tunnel->replies, err) < 0)
            return -1;
    }
    return 0;
}

static void *reply_thread(void *argument)
{
    struct tunnel *tunnel = argument;
    if (carry_replies(tunnel, &tunnel->reply_failure) < 0)
        (void)eventfd_write(tunnel->stop_fd, 1);
    tunnel->replied = true;
    (void)eventfd_write(tunnel->call->wake_fd, 1);
    return NULL;
}

/* Returns 1, or 0 if the server takes no more, or -1. */
static int feed(struct tunnel *tunnel, ProtobufCBinaryData data, struct error *err)
{
    for (size_t done = 0; done < data.len;) {
        ssize_t count =
            send(tunnel->server.fd, data.data + done, data.len - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count >= 0) {
            done += (size_t)count;
            continue;
        }
        if (errno != EAGAIN)
            return 0;
        struct pollfd watches[] = {{.fd = tunnel->server.fd, .events = POLLOUT},
                                   {.fd = tunnel->call->wire.fd, .events = POLLRDHUP},
                                   {.fd = tunnel->stop_fd, .events = POLLIN}};
        (void)poll(watches, COUNT_OF(watches), -1);
        if (watches[1].revents || watches[2].revents)
            return error_set(err, ERROR_CANCELLED, "the host has left");
    }
    return 1;
}

static int carry_requests(struct tunnel *tunnel, ProtobufCBinaryData first, struct error *err)
{
    int more = feed(tunnel, first, err);
    while (more > 0) {
        AUTO(arena_free) struct arena arena = {0};
        ProtobufCBinaryData data;
        more = call_receive_data(tunnel->call, &berth__v1__tunnel_request__descriptor, &arena,
                                 &data, err);
        if (more > 0)
            more = feed(tunnel, data, err);
    }
    if (more < 0)
        return -1;
    (void)shutdown(tunnel->server.fd, SHUT_WR);
    while (!tunnel->replied) {
        if (call_wait(tunnel->call, err) < 0)
            return -1;
    }
    return 0;
}

static int carry(struct tunnel *tunnel, ProtobufCBinaryData first, struct error *err)
{
    pthread_t thread;
    if (call_reply_empty(tunnel->call, err) < 0 || wire_flush(&tunnel->call->wire, err) < 0 ||
        thread_start(reply_thread, tunnel, &thread, err) < 0)
        return -1;
    int result = carry_requests(tunnel, first, err);
    (void)eventfd_write(tunnel->stop_fd, 1);
    pthread_join(thread, NULL);
    if (tunnel->reply_failure.kind != ERROR_NONE) {
        *err = tunnel->reply_failure;
        result = -1;
    }
    /* The server must not take half of what was sent for the whole. */
    const struct linger reset = {.l_onoff = 1};
    if (result < 0)
        (void)setsockopt(tunnel->server.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    return result;
}

static void drop_tunnel(struct tunnel *tunnel)
{
    tunnel->call->wire.cancel_fds[0] = -1;
    wire_close(&tunnel->server);
    wire_close(&tunnel->replies);
    drop_fd(&tunnel->stop_fd);
}

static int connect_port(struct call *call, const Berth__V1__TunnelRequest *request,
                        struct error *err)
{
    AUTO(drop_tunnel)
    struct tunnel tunnel = {.call = call,
                            .server = wire_on(-1),
                            .replies = wire_on(fcntl(call->wire.fd, F_DUPFD_CLOEXEC, 0)),
                            .stop_fd = eventfd(0, EFD_CLOEXEC)};
    if (tunnel.replies.fd < 0 || tunnel.stop_fd < 0)
        return error_errno(err, errno, "open a tunnel");
    tunnel.server.fd = dial(request->port, err);
    if (tunnel.server.fd < 0)
        return -1;
    call->wire.cancel_fds[0] = tunnel.stop_fd;
    tunnel.server.cancel_fds[0] = tunnel.stop_fd;
    tunnel.replies.cancel_fds[0] = tunnel.stop_fd;
    return carry(&tunnel, request->data, err);
}

const struct service tunnel_service = {
    .descriptor = &berth__v1__tunnel_service__descriptor,
    .methods = (const struct method[]){METHOD("Connect", connect_port), {0}},
};
