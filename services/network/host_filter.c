#include "services/network/host_filter.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#include "lib/keeper/keeper.h"
#include "lib/keeper/wire.h"
#include "lib/policy/address.h"
#include "lib/text/text.h"
#include "services/network/nft.h"

#define TABLE_NAME_SIZE 32

static const char *table_name(char out[TABLE_NAME_SIZE])
{
    text_format(out, TABLE_NAME_SIZE, "berth-%016" PRIx64, keeper_node_hash());
    return out;
}

static void match_gateway(struct nft *nft)
{
    uint32_t first = keeper_first_uid(KEEPER_ROLE_GATEWAY);
    uint32_t bounds[] = {htonl(first), htonl(first + KEEPER_UIDS_PER_ROLE - 1)};
    nft_load_meta(nft, NFT_META_SKUID);
    nft_to_network_order(nft);
    nft_compare(nft, NFT_CMP_GTE, &bounds[0], sizeof(bounds[0]));
    nft_compare(nft, NFT_CMP_LTE, &bounds[1], sizeof(bounds[1]));
}

static void match_destination(struct nft *nft, const struct address_range *range)
{
    struct address mask = {0};
    for (unsigned bit = 0; bit < range->length; bit++)
        mask.bytes[bit / 8] |= 0x80 >> bit % 8;
    bool v4 = address_is_v4(&range->first);
    uint32_t skipped = v4 ? ADDRESS_V4_OFFSET : 0, size = sizeof(mask.bytes) - skipped;
    nft_match_family(nft, v4 ? NFPROTO_IPV4 : NFPROTO_IPV6);
    nft_load_payload(nft, NFT_PAYLOAD_NETWORK_HEADER,
                     v4 ? offsetof(struct iphdr, daddr) : offsetof(struct ip6_hdr, ip6_dst), size);
    nft_mask(nft, mask.bytes + skipped, size);
    nft_compare(nft, NFT_CMP_EQ, range->first.bytes + skipped, size);
}

/* A port of zero is any. The settings were checked when they were read. */
static void accept_to(struct nft *nft, const char *destination, uint8_t protocol, uint32_t port)
{
    struct address_range range;
    struct error ignored;
    if (address_range_parse(destination, &range, &ignored) < 0)
        return;
    match_destination(nft, &range);
    nft_match_protocol(nft, protocol);
    if (port != 0)
        nft_match_destination_port(nft, (uint16_t)port);
    nft_end_with_verdict(nft, NF_ACCEPT);
}

static void add_openings(struct nft *nft, const Berth__V1__EgressSettings *settings)
{
    for (size_t i = 0; i < settings->n_resolvers; i++) {
        accept_to(nft, settings->resolvers[i]->address, IPPROTO_UDP, settings->resolvers[i]->port);
        accept_to(nft, settings->resolvers[i]->address, IPPROTO_TCP, settings->resolvers[i]->port);
    }
    for (size_t i = 0; i < settings->n_proxies; i++)
        accept_to(nft, settings->proxies[i]->address, IPPROTO_TCP, settings->proxies[i]->port);
    for (size_t i = 0; i < settings->n_opened_ranges; i++)
        accept_to(nft, settings->opened_ranges[i], IPPROTO_TCP, 0);
}

static void add_closures(struct nft *nft)
{
    const uint32_t local = RTN_LOCAL;
    nft_load_destination_type(nft);
    nft_compare(nft, NFT_CMP_EQ, &local, sizeof(local));
    nft_end_with_reset(nft);

    size_t count;
    const struct address_range *special = address_special_ranges(&count);
    for (size_t i = 0; i < count; i++) {
        match_destination(nft, &special[i]);
        nft_end_with_reset(nft);
    }
    nft_match_protocol(nft, IPPROTO_TCP);
    nft_end_with_verdict(nft, NF_ACCEPT);
    nft_end_with_verdict(nft, NF_DROP);
}

int host_filter_install(const Berth__V1__EgressSettings *settings, struct error *err)
{
    char name[TABLE_NAME_SIZE];
    struct nft nft;
    nft_begin(&nft, table_name(name));
    nft_inner_chain(&nft, "gateways");
    add_openings(&nft, settings);
    add_closures(&nft);

    nft_chain(&nft, "output", NF_INET_LOCAL_OUT, NF_ACCEPT);
    match_gateway(&nft);
    nft_end_with_jump(&nft, "gateways");
    return nft_commit(&nft, err);
}

int host_filter_remove(struct error *err)
{
    char name[TABLE_NAME_SIZE];
    struct nft nft;
    nft_begin(&nft, table_name(name));
    return nft_commit(&nft, err);
}
