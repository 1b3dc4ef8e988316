#include "services/network/links.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <sys/ioctl.h>

#include "lib/guestnet/guestnet.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/netlink.h"

#define LOOPBACK_INDEX 1

static const struct tap {
    const char *name, *host_ip, *host_mac, *guest_ip, *guest_mac;
    uint32_t mtu;
} taps[] = {
    {GUESTNET_EGRESS_TAP, GUESTNET_EGRESS_HOST_IP, GUESTNET_EGRESS_HOST_MAC,
     GUESTNET_EGRESS_GUEST_IP, GUESTNET_EGRESS_GUEST_MAC, ETH_DATA_LEN},
    {GUESTNET_CONTROL_TAP, GUESTNET_CONTROL_HOST_IP, GUESTNET_CONTROL_HOST_MAC,
     GUESTNET_CONTROL_GUEST_IP, GUESTNET_CONTROL_GUEST_MAC, GUESTNET_CONTROL_MTU},
};

/* Returns the new link's index. */
static int make_tap(const char *name, struct error *err)
{
    AUTO(drop_fd) int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, errno, "open /dev/net/tun");
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    TEXT_COPY(request.ifr_name, name);
    if (ioctl(fd, TUNSETIFF, &request) < 0 || ioctl(fd, TUNSETPERSIST, 1) < 0)
        return error_errno(err, errno, "make the tap %s", name);
    int index = (int)if_nametoindex(name);
    return index > 0 ? index : error_errno(err, errno, "find the tap %s", name);
}

static void put_mac(struct nlmsghdr *message, uint16_t type, const char *text)
{
    struct ether_addr mac;
    mnl_attr_put(message, type, sizeof(mac), ether_aton_r(text, &mac));
}

static struct nlmsghdr *bring_up(struct netlink_batch *batch, int index)
{
    struct nlmsghdr *message = netlink_begin(batch, RTM_SETLINK, 0, sizeof(struct ifinfomsg));
    *(struct ifinfomsg *)mnl_nlmsg_get_payload(message) =
        (struct ifinfomsg){.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    return message;
}

static void add_address(struct netlink_batch *batch, int index, const char *ip)
{
    struct nlmsghdr *message =
        netlink_begin(batch, RTM_NEWADDR, NLM_F_CREATE, sizeof(struct ifaddrmsg));
    *(struct ifaddrmsg *)mnl_nlmsg_get_payload(message) = (struct ifaddrmsg){
        .ifa_family = AF_INET, .ifa_prefixlen = GUESTNET_PREFIX_LENGTH, .ifa_index = index};
    mnl_attr_put_u32(message, IFA_LOCAL, inet_addr(ip));
}

/* A restored guest is then reached without waiting on ARP. */
static void add_neighbour(struct netlink_batch *batch, int index, const char *ip, const char *mac)
{
    struct nlmsghdr *message =
        netlink_begin(batch, RTM_NEWNEIGH, NLM_F_CREATE, sizeof(struct ndmsg));
    *(struct ndmsg *)mnl_nlmsg_get_payload(message) =
        (struct ndmsg){.ndm_family = AF_INET, .ndm_ifindex = index, .ndm_state = NUD_PERMANENT};
    mnl_attr_put_u32(message, NDA_DST, inet_addr(ip));
    put_mac(message, NDA_LLADDR, mac);
}

static void add_local_default_route(struct netlink_batch *batch)
{
    struct nlmsghdr *message =
        netlink_begin(batch, RTM_NEWROUTE, NLM_F_CREATE, sizeof(struct rtmsg));
    *(struct rtmsg *)mnl_nlmsg_get_payload(message) = (struct rtmsg){
        .rtm_family = AF_INET,
        .rtm_table = RT_TABLE_LOCAL,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_HOST,
        .rtm_type = RTN_LOCAL,
    };
    mnl_attr_put_u32(message, RTA_OIF, LOOPBACK_INDEX);
}

int links_create(struct error *err)
{
    AUTO(netlink_batch_free) struct netlink_batch batch = {0};
    for (const struct tap *tap = taps; tap < taps + COUNT_OF(taps); tap++) {
        int index = make_tap(tap->name, err);
        if (index < 0)
            return -1;
        struct nlmsghdr *link = bring_up(&batch, index);
        put_mac(link, IFLA_ADDRESS, tap->host_mac);
        mnl_attr_put_u32(link, IFLA_MTU, tap->mtu);
        add_address(&batch, index, tap->host_ip);
        add_neighbour(&batch, index, tap->guest_ip, tap->guest_mac);
    }
    bring_up(&batch, LOOPBACK_INDEX);
    add_local_default_route(&batch);

    AUTO(drop_fd) int fd = netlink_open(NETLINK_ROUTE, err);
    if (fd < 0 || netlink_send(fd, &batch, err) < 0)
        return error_wrap(err, "set up the taps");
    return 0;
}
