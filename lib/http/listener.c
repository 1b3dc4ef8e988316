#include "lib/http/listener.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

static void drop_addresses(struct addrinfo **list)
{
    if (*list)
        freeaddrinfo(*list);
}

static int resolve(const char *address, struct addrinfo **out, struct error *err)
{
    const char *colon = strrchr(address, ':');
    uint64_t port;
    if (!colon || quantity_parse_count(colon + 1, &port, err) < 0 || port > UINT16_MAX)
        return error_set(err, ERROR_INVALID, "\"%s\" is not HOST:PORT", address);

    int bracketed = address[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    text_format(host, sizeof(host), "%.*s", (int)(colon - address) - 2 * bracketed,
                address + bracketed);
    const struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(*host ? host : NULL, colon + 1, &hints, out);
    if (failure)
        return error_set(err, ERROR_INVALID, "find the host in \"%s\": %s", address,
                         gai_strerror(failure));
    return 0;
}

/* Returns -1 with errno set. */
static int listen_on(const struct addrinfo *address, uint16_t *out_port)
{
    const int on = 1;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {0};
    socklen_t size = sizeof(bound);

    AUTO(drop_fd)
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &bound.any, &size) < 0)
        return -1;
    *out_port = ntohs(address->ai_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
    return take_fd(&fd);
}

int listener_open(const char *address, uint16_t *out_port, struct error *err)
{
    AUTO(drop_addresses) struct addrinfo *found = NULL;
    if (resolve(address, &found, err) < 0)
        return -1;
    /* A name may have an address of a family that this host lacks. But if one is taken, clients
     * would be split between two servers. */
    for (const struct addrinfo *at = found;; at = at->ai_next) {
        int fd = listen_on(at, out_port);
        if (fd >= 0)
            return fd;
        if (errno == EADDRINUSE || !at->ai_next)
            return error_errno(err, errno, "listen on %s", address);
    }
}
