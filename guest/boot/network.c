#include "guest/boot/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <netinet/ether.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "guest/control/etc.h"
#include "lib/guestnet/guestnet.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/text.h"

#define OWN_NAMESPACE "/proc/thread-self/ns/net"
/* A new kernel numbers its links from 1, and a guest has three. */
#define LINK_INDEX_MAX 16

struct link {
    const char *guest_mac;
    const char *guest_ip;
    const char *host_mac;
    const char *host_ip;
    int mtu;
};

static const struct link egress = {GUESTNET_EGRESS_GUEST_MAC, GUESTNET_EGRESS_GUEST_IP,
                                   GUESTNET_EGRESS_HOST_MAC, GUESTNET_EGRESS_HOST_IP, ETH_DATA_LEN};
static const struct link control = {GUESTNET_CONTROL_GUEST_MAC, GUESTNET_CONTROL_GUEST_IP,
                                    GUESTNET_CONTROL_HOST_MAC, GUESTNET_CONTROL_HOST_IP,
                                    GUESTNET_CONTROL_MTU};

static struct sockaddr ip_address(in_addr_t ip)
{
    union {
        struct sockaddr any;
        struct sockaddr_in inet;
    } address = {.inet = {.sin_family = AF_INET, .sin_addr.s_addr = ip}};
    return address.any;
}

static struct sockaddr mac_address(const char *text)
{
    struct ether_addr mac;
    struct sockaddr address = {.sa_family = ARPHRD_ETHER};
    memcpy(address.sa_data, ether_aton_r(text, &mac), sizeof(mac));
    return address;
}

/* Returns the link's index, and names it in `request`. */
static int find_link(int fd, const struct link *link, struct ifreq *request, struct error *err)
{
    struct sockaddr wanted = mac_address(link->guest_mac);
    for (int index = 1; index <= LINK_INDEX_MAX; index++) {
        *request = (struct ifreq){.ifr_ifindex = index};
        if (ioctl(fd, SIOCGIFNAME, request) == 0 && ioctl(fd, SIOCGIFHWADDR, request) == 0 &&
            memcmp(request->ifr_hwaddr.sa_data, wanted.sa_data, ETH_ALEN) == 0)
            return index;
    }
    return error_set(err, ERROR_INTERNAL, "no network device has the address %s", link->guest_mac);
}

static int raise_link(int fd, struct ifreq *request, struct error *err)
{
    request->ifr_flags = IFF_UP | IFF_MULTICAST;
    if (ioctl(fd, SIOCSIFFLAGS, request) < 0)
        return error_errno(err, errno, "raise %s", request->ifr_name);
    return 0;
}

/* The host speaks no IPv6, and a guest that asked for routers would never be idle. */
static void silence_ipv6(const char *name)
{
    struct error ignored;
    char path[PATH_MAX];
    if (file_path(path, &ignored, "/proc/sys/net/ipv6/conf/%s/disable_ipv6", name) == 0)
        (void)file_write_text(path, "1", &ignored);
}

static int configure_link(int fd, const struct link *link, struct error *err)
{
    struct ifreq request;
    if (find_link(fd, link, &request, err) < 0)
        return -1;
    silence_ipv6(request.ifr_name);
    request.ifr_mtu = link->mtu;
    if (ioctl(fd, SIOCSIFMTU, &request) < 0)
        log_warn("set the MTU of %s: %s", request.ifr_name, strerrordesc_np(errno));

    struct ifreq mask = request;
    request.ifr_addr = ip_address(inet_addr(link->guest_ip));
    mask.ifr_netmask = ip_address(htonl(~0U << (32 - GUESTNET_PREFIX_LENGTH)));
    if (ioctl(fd, SIOCSIFADDR, &request) < 0 || ioctl(fd, SIOCSIFNETMASK, &mask) < 0)
        return error_errno(err, errno, "set the address of %s", request.ifr_name);
    if (raise_link(fd, &request, err) < 0)
        return -1;

    /* Permanent, so that nothing waits on ARP after a restore. */
    struct arpreq neighbour = {
        .arp_pa = ip_address(inet_addr(link->host_ip)),
        .arp_ha = mac_address(link->host_mac),
        .arp_flags = ATF_PERM | ATF_COM,
    };
    (void)TEXT_COPY(neighbour.arp_dev, request.ifr_name);
    if (ioctl(fd, SIOCSARP, &neighbour) < 0)
        return error_errno(err, errno, "add the neighbour of %s", request.ifr_name);
    return 0;
}

static int start_egress(int fd, struct error *err)
{
    struct ifreq loopback = {.ifr_name = "lo"};
    if (raise_link(fd, &loopback, err) < 0 || configure_link(fd, &egress, err) < 0)
        return -1;
    struct rtentry route = {
        .rt_dst = ip_address(INADDR_ANY),
        .rt_genmask = ip_address(INADDR_ANY),
        .rt_gateway = ip_address(inet_addr(egress.host_ip)),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };
    if (ioctl(fd, SIOCADDRT, &route) < 0)
        return error_errno(err, errno, "add the default route");
    etc_write("", "/etc/resolv.conf", "nameserver " GUESTNET_EGRESS_HOST_IP "\n");
    return 0;
}

/* The one step for which there is no ioctl. */
static int move_link(int index, int namespace_fd, struct error *err)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr attribute;
        int namespace_fd;
    } request = {
        .header = {sizeof(request), RTM_SETLINK, NLM_F_REQUEST | NLM_F_ACK, 0, 0},
        .link.ifi_index = index,
        .attribute = {RTA_LENGTH(sizeof(int)), IFLA_NET_NS_FD},
        .namespace_fd = namespace_fd,
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr status;
    } reply;
    AUTO(drop_fd) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ||
        recv(fd, &reply, sizeof(reply), 0) != sizeof(reply))
        return error_errno(err, errno, "ask to move the control link");
    if (reply.status.error)
        return error_errno(err, -reply.status.error, "move the control link");
    return 0;
}

static int start_control(struct error *err)
{
    AUTO(drop_fd) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(GUESTNET_AGENT_PORT)};
    int on = 1;
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, errno, "listen for the host");
    return configure_link(fd, &control, err) < 0 ? -1 : take_fd(&fd);
}

static int enter(int namespace_fd, struct error *err)
{
    if (setns(namespace_fd, CLONE_NEWNET) < 0)
        return error_errno(err, errno, "enter a network namespace");
    return 0;
}

int network_start(struct error *err)
{
    AUTO(drop_fd) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    AUTO(drop_fd) int normal = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || normal < 0 || unshare(CLONE_NEWNET) < 0)
        return error_errno(err, errno, "make a network namespace");
    AUTO(drop_fd) int private = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);

    struct ifreq found;
    int index = find_link(fd, &control, &found, err);
    if (index < 0 || enter(normal, err) < 0 || move_link(index, private, err) < 0 ||
        start_egress(fd, err) < 0 || enter(private, err) < 0)
        return -1;
    AUTO(drop_fd) int listener = start_control(err);
    return listener < 0 || enter(normal, err) < 0 ? -1 : take_fd(&listener);
}
