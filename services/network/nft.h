#pragma once

/* Before the kernel's headers, which otherwise define its types again. */
#include <netinet/in.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"
#include "services/network/netlink.h"

/* Builds one nftables table of the inet family, and installs it in a single transaction. A failure
 * while building is kept for nft_commit(). */
struct nft {
    struct netlink_batch batch;
    const char *table;
    const char *chain;
    struct nftnl_rule *rule;
    bool failed;
};

/* Begins by removing any table of this name, so that with no chain added, that is all it does. */
void nft_begin(struct nft *nft, const char *table);

/* Adds a filter chain, which later rules go into. `verdict` is its policy: NF_ACCEPT or NF_DROP. */
void nft_chain(struct nft *nft, const char *name, enum nf_inet_hooks hook, uint32_t verdict);

/* Adds a chain that only a jump leads to. */
void nft_inner_chain(struct nft *nft, const char *name);

/* A rule is any number of loads and comparisons, and then one of the endings further down. */
void nft_load_meta(struct nft *nft, enum nft_meta_keys key);
void nft_load_payload(struct nft *nft, enum nft_payload_bases base, uint32_t offset, uint32_t size);
/* Loads the routing type of the destination, such as RTN_LOCAL. */
void nft_load_destination_type(struct nft *nft);
void nft_mask(struct nft *nft, const void *mask, uint32_t size);
/* Turns a loaded 32-bit number to network order, in which alone it can be compared by size. */
void nft_to_network_order(struct nft *nft);
void nft_compare(struct nft *nft, enum nft_cmp_ops op, const void *value, uint32_t size);

void nft_match_family(struct nft *nft, uint8_t family);
void nft_match_protocol(struct nft *nft, uint8_t protocol);
void nft_match_destination_port(struct nft *nft, uint16_t port);

/* Hands the packet to the transparent IPv4 listener on `port`. With none, the rule ends here. */
void nft_divert(struct nft *nft, uint16_t port);

void nft_end_with_verdict(struct nft *nft, uint32_t verdict);
void nft_end_with_jump(struct nft *nft, const char *chain);
void nft_end_with_reset(struct nft *nft);
void nft_end_with_unreachable(struct nft *nft, enum nft_reject_inet_code code);

/* Installs the table in the calling thread's namespace, and frees what `nft` holds. */
int nft_commit(struct nft *nft, struct error *err);
