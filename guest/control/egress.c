#include "guest/control/egress.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdalign.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "lib/guestnet/guestnet.h"
#include "lib/sys/cleanup.h"

#define OPEN_STATES                                                                                \
    (1U << TCP_ESTABLISHED | 1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2 | 1U << TCP_CLOSE_WAIT)

static ssize_t ask(int fd, uint16_t type, uint16_t flags, uint8_t family,
                   struct inet_diag_sockid id)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {sizeof(request), type, NLM_F_REQUEST | flags, 0, 0},
        .body = {family, IPPROTO_TCP, .idiag_states = OPEN_STATES, .id = id},
    };
    return send(fd, &request, sizeof(request), 0);
}

/* An IPv6 socket, as Java makes, holds an IPv4 address in its last word. */
static bool leads_outside(const struct inet_diag_msg *connection)
{
    size_t word = connection->idiag_family == AF_INET ? 0 : 3;
    in_addr_t own = inet_addr(GUESTNET_EGRESS_GUEST_IP);
    return connection->id.idiag_src[word] == own && connection->id.idiag_dst[word] != own;
}

/* Orders go by a socket of their own, so that their errors do not get into the list. */
static int reset_family(int list_fd, int order_fd, uint8_t family, struct error *err)
{
    if (ask(list_fd, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, family, (struct inet_diag_sockid){0}) < 0)
        return error_errno(err, errno, "ask for the guest's connections");
    for (;;) {
        alignas(struct nlmsghdr) char batch[8192];
        ssize_t size = recv(list_fd, batch, sizeof(batch), 0);
        if (size <= 0)
            return error_errno(err, errno, "list the guest's connections");
        for (struct nlmsghdr *item = (struct nlmsghdr *)batch; NLMSG_OK(item, size);
             item = NLMSG_NEXT(item, size)) {
            if (item->nlmsg_type == NLMSG_DONE || item->nlmsg_type == NLMSG_ERROR) {
                int status = *(int *)NLMSG_DATA(item);
                return status < 0 ? error_errno(err, -status, "list the guest's connections") : 0;
            }
            const struct inet_diag_msg *connection = NLMSG_DATA(item);
            if (leads_outside(connection))
                (void)ask(order_fd, SOCK_DESTROY, 0, family, connection->id);
        }
    }
}

int egress_reset_connections(struct error *err)
{
    AUTO(drop_fd) int list_fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    AUTO(drop_fd) int order_fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (list_fd < 0 || order_fd < 0)
        return error_errno(err, errno, "open a netlink socket");
    if (reset_family(list_fd, order_fd, AF_INET, err) < 0)
        return -1;
    return reset_family(list_fd, order_fd, AF_INET6, err);
}
