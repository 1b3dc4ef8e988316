#include "services/network/guest_filter.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "lib/guestnet/guestnet.h"
#include "lib/text/text.h"
#include "services/network/nft.h"

/* No rule here tracks connections: that table is shared by the whole host, and emptying a
 * namespace's part of it makes deletion slow. */

static void match_ip(struct nft *nft, uint32_t offset, const char *text)
{
    in_addr_t ip = inet_addr(text);
    nft_load_payload(nft, NFT_PAYLOAD_NETWORK_HEADER, offset, sizeof(ip));
    nft_compare(nft, NFT_CMP_EQ, &ip, sizeof(ip));
}

/* IPv4 from the guest's true address on this tap. Anything forged matches no rule. */
static void match_guest(struct nft *nft, const char *tap, const char *guest_ip)
{
    char name[IFNAMSIZ] = {0};
    TEXT_COPY(name, tap);
    nft_load_meta(nft, NFT_META_IIFNAME);
    nft_compare(nft, NFT_CMP_EQ, name, sizeof(name));
    nft_match_family(nft, NFPROTO_IPV4);
    match_ip(nft, offsetof(struct iphdr, saddr), guest_ip);
}

static void match_egress(struct nft *nft)
{
    match_guest(nft, GUESTNET_EGRESS_TAP, GUESTNET_EGRESS_GUEST_IP);
}

/* Compares the flags in `mask` with `wanted`. */
static void match_tcp_flags(struct nft *nft, uint8_t mask, enum nft_cmp_ops op, uint8_t wanted)
{
    nft_load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags),
                     sizeof(mask));
    nft_mask(nft, &mask, sizeof(mask));
    nft_compare(nft, op, &wanted, sizeof(wanted));
}

/* The agent's side of a connection that the host opened: anything from its port but a bare SYN. */
static void match_agent_reply(struct nft *nft)
{
    const uint16_t port = htons(GUESTNET_AGENT_PORT);
    match_guest(nft, GUESTNET_CONTROL_TAP, GUESTNET_CONTROL_GUEST_IP);
    match_ip(nft, offsetof(struct iphdr, daddr), GUESTNET_CONTROL_HOST_IP);
    nft_match_protocol(nft, IPPROTO_TCP);
    nft_load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_sport),
                     sizeof(port));
    nft_compare(nft, NFT_CMP_EQ, &port, sizeof(port));
    match_tcp_flags(nft, TH_SYN | TH_ACK, NFT_CMP_NEQ, TH_SYN);
}

static void add_steering(struct nft *nft)
{
    nft_chain(nft, "prerouting", NF_INET_PRE_ROUTING, NF_DROP);
    match_agent_reply(nft);
    nft_end_with_verdict(nft, NF_ACCEPT);

    /* Data finds its connection by itself, and unless it is diverted, that connection's route. */
    match_egress(nft);
    nft_match_protocol(nft, IPPROTO_TCP);
    match_tcp_flags(nft, TH_SYN | TH_PUSH, NFT_CMP_EQ, TH_PUSH);
    nft_end_with_verdict(nft, NF_ACCEPT);

    match_egress(nft);
    nft_match_protocol(nft, IPPROTO_TCP);
    nft_match_destination_port(nft, GUEST_FILTER_DNS_PORT);
    nft_end_with_verdict(nft, NF_ACCEPT);

    match_egress(nft);
    nft_match_protocol(nft, IPPROTO_TCP);
    nft_divert(nft, GUEST_FILTER_TCP_PORT);
    nft_end_with_verdict(nft, NF_ACCEPT);

    match_egress(nft);
    nft_end_with_verdict(nft, NF_ACCEPT);
}

/* Only the gateway ever listens here. Where it does not, the kernel refuses TCP and UDP itself. */
static void add_delivery(struct nft *nft)
{
    nft_chain(nft, "input", NF_INET_LOCAL_IN, NF_DROP);
    nft_match_protocol(nft, IPPROTO_TCP);
    nft_end_with_verdict(nft, NF_ACCEPT);

    nft_match_protocol(nft, IPPROTO_UDP);
    nft_match_destination_port(nft, GUEST_FILTER_DNS_PORT);
    nft_end_with_verdict(nft, NF_ACCEPT);

    nft_end_with_unreachable(nft, NFT_REJECT_ICMPX_ADMIN_PROHIBITED);
}

int guest_filter_install(struct error *err)
{
    struct nft nft;
    nft_begin(&nft, "berth");
    add_steering(&nft);
    add_delivery(&nft);
    nft_chain(&nft, "forward", NF_INET_FORWARD, NF_DROP);
    return nft_commit(&nft, err);
}
