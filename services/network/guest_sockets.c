#include "services/network/guest_sockets.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "services/network/guest_filter.h"
#include "services/network/namespace.h"
#include "services/network/wire.h"

static bool turn_on(int fd, int level, int name)
{
    const int on = 1;
    return setsockopt(fd, level, name, &on, sizeof(on)) == 0;
}

static int open_bound(int type, uint16_t port, struct error *err)
{
    const struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
    AUTO(drop_fd) int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(err, errno, "make a socket");
    /* Connections inherit these from their listener. */
    bool ready = type == SOCK_STREAM ? turn_on(fd, SOL_SOCKET, SO_REUSEADDR) &&
                                           turn_on(fd, IPPROTO_TCP, TCP_NODELAY)
                                     : turn_on(fd, IPPROTO_IP, IP_PKTINFO);
    if (!ready || !turn_on(fd, IPPROTO_IP, IP_TRANSPARENT) ||
        bind(fd, (const struct sockaddr *)&any, sizeof(any)) < 0)
        return error_errno(err, errno, "bind port %u", port);
    /* The link to a guest is never congested, so a host's default of BBR would only add the cost of
     * its pacing timers. Every kernel has Reno. */
    if (type == SOCK_STREAM)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno"));
    return take_fd(&fd);
}

static int open_all(void *context, struct error *err)
{
    struct guest_sockets *sockets = context;
    sockets->dns_udp = open_bound(SOCK_DGRAM, GUEST_FILTER_DNS_PORT, err);
    if (sockets->dns_udp < 0)
        return -1;
    sockets->dns_tcp = open_bound(SOCK_STREAM, GUEST_FILTER_DNS_PORT, err);
    if (sockets->dns_tcp < 0)
        return -1;
    if (listen(sockets->dns_tcp, SOMAXCONN) < 0)
        return error_errno(err, errno, "listen for DNS");
    sockets->tcp = open_bound(SOCK_STREAM, GUEST_FILTER_TCP_PORT, err);
    return sockets->tcp < 0 ? -1 : 0;
}

int guest_sockets_open(const char *namespace_path, struct guest_sockets *out, struct error *err)
{
    struct guest_sockets sockets = GUEST_SOCKETS_NONE;
    if (namespace_enter(namespace_path, open_all, &sockets, err) < 0) {
        guest_sockets_close(&sockets);
        return -1;
    }
    *out = sockets;
    return 0;
}

int guest_sockets_admit(const struct guest_sockets *sockets, bool admit, struct error *err)
{
    return wire_admit(sockets->tcp, admit, err);
}

void guest_sockets_close(struct guest_sockets *sockets)
{
    drop_fd(&sockets->tcp);
    drop_fd(&sockets->dns_udp);
    drop_fd(&sockets->dns_tcp);
}
