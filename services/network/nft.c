#include "services/network/nft.h"

#include <arpa/inet.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/udp.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/thread.h"

/* Before any NAT, so that rules see the address that was dialled: Docker, for one, moves its
 * resolver to another port. */
#define PRIORITY (-150)

static struct nlmsghdr *begin_message(struct nft *nft, uint16_t type, uint16_t flags)
{
    struct nlmsghdr *message = netlink_begin(&nft->batch, type, flags, sizeof(struct nfgenmsg));
    *(struct nfgenmsg *)mnl_nlmsg_get_payload(message) = (struct nfgenmsg){
        .nfgen_family = NFPROTO_INET,
        .version = NFNETLINK_V0,
        .res_id = htons(NFNL_SUBSYS_NFTABLES),
    };
    return message;
}

static struct nlmsghdr *begin_request(struct nft *nft, enum nf_tables_msg_types type,
                                      uint16_t flags)
{
    return begin_message(nft, (uint16_t)(NFNL_SUBSYS_NFTABLES << 8 | type), flags);
}

static void request_on_table(struct nft *nft, enum nf_tables_msg_types type)
{
    mnl_attr_put_strz(begin_request(nft, type, 0), NFTA_TABLE_NAME, nft->table);
}

void nft_begin(struct nft *nft, const char *table)
{
    *nft = (struct nft){.table = table};
    begin_message(nft, NFNL_MSG_BATCH_BEGIN, 0);
    /* Deleting a table that is not there would fail the transaction. */
    request_on_table(nft, NFT_MSG_NEWTABLE);
    request_on_table(nft, NFT_MSG_DELTABLE);
}

/* Returns NULL for want of memory. */
static struct nftnl_chain *begin_chain(struct nft *nft, const char *name)
{
    if (!nft->chain)
        request_on_table(nft, NFT_MSG_NEWTABLE);
    nft->chain = name;
    struct nftnl_chain *chain = nftnl_chain_alloc();
    nft->failed |= !chain || nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, nft->table) < 0 ||
                   nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name) < 0;
    return chain;
}

static void end_chain(struct nft *nft, struct nftnl_chain *chain)
{
    nftnl_chain_nlmsg_build_payload(begin_request(nft, NFT_MSG_NEWCHAIN, NLM_F_CREATE), chain);
    nftnl_chain_free(chain);
}

void nft_chain(struct nft *nft, const char *name, enum nf_inet_hooks hook, uint32_t verdict)
{
    struct nftnl_chain *chain = begin_chain(nft, name);
    if (!chain)
        return;
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, PRIORITY);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, verdict);
    end_chain(nft, chain);
}

void nft_inner_chain(struct nft *nft, const char *name)
{
    struct nftnl_chain *chain = begin_chain(nft, name);
    if (chain)
        end_chain(nft, chain);
}

struct attribute {
    uint16_t key;
    uint32_t value;
};

/* Adds an expression with these 32-bit attributes to the open rule. Returns it, or NULL. */
static struct nftnl_expr *add_expression(struct nft *nft, const char *name,
                                         const struct attribute *attributes, size_t count)
{
    if (!nft->rule)
        nft->rule = nftnl_rule_alloc();
    struct nftnl_expr *expression = nft->rule ? nftnl_expr_alloc(name) : NULL;
    if (!expression) {
        nft->failed = true;
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        nftnl_expr_set_u32(expression, attributes[i].key, attributes[i].value);
    nftnl_rule_add_expr(nft->rule, expression);
    return expression;
}

#define ADD(nft, name, ...)                                                                        \
    add_expression(nft, name, (const struct attribute[]){__VA_ARGS__},                             \
                   COUNT_OF(((const struct attribute[]){__VA_ARGS__})))

static void set_bytes(struct nftnl_expr *expression, uint16_t key, const void *data, uint32_t size)
{
    if (expression)
        nftnl_expr_set(expression, key, data, size);
}

void nft_load_meta(struct nft *nft, enum nft_meta_keys key)
{
    ADD(nft, "meta", {NFTNL_EXPR_META_KEY, key}, {NFTNL_EXPR_META_DREG, NFT_REG_1});
}

void nft_load_payload(struct nft *nft, enum nft_payload_bases base, uint32_t offset, uint32_t size)
{
    ADD(nft, "payload", {NFTNL_EXPR_PAYLOAD_BASE, base}, {NFTNL_EXPR_PAYLOAD_OFFSET, offset},
        {NFTNL_EXPR_PAYLOAD_LEN, size}, {NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1});
}

void nft_load_destination_type(struct nft *nft)
{
    ADD(nft, "fib", {NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE},
        {NFTNL_EXPR_FIB_FLAGS, NFTA_FIB_F_DADDR}, {NFTNL_EXPR_FIB_DREG, NFT_REG_1});
}

void nft_mask(struct nft *nft, const void *mask, uint32_t size)
{
    static const uint8_t zeros[NFT_REG_SIZE];
    struct nftnl_expr *expression =
        ADD(nft, "bitwise", {NFTNL_EXPR_BITWISE_SREG, NFT_REG_1},
            {NFTNL_EXPR_BITWISE_DREG, NFT_REG_1}, {NFTNL_EXPR_BITWISE_LEN, size});
    set_bytes(expression, NFTNL_EXPR_BITWISE_MASK, mask, size);
    set_bytes(expression, NFTNL_EXPR_BITWISE_XOR, zeros, size);
}

void nft_to_network_order(struct nft *nft)
{
    ADD(nft, "byteorder", {NFTNL_EXPR_BYTEORDER_SREG, NFT_REG_1},
        {NFTNL_EXPR_BYTEORDER_DREG, NFT_REG_1}, {NFTNL_EXPR_BYTEORDER_OP, NFT_BYTEORDER_HTON},
        {NFTNL_EXPR_BYTEORDER_LEN, sizeof(uint32_t)},
        {NFTNL_EXPR_BYTEORDER_SIZE, sizeof(uint32_t)});
}

void nft_compare(struct nft *nft, enum nft_cmp_ops op, const void *value, uint32_t size)
{
    set_bytes(ADD(nft, "cmp", {NFTNL_EXPR_CMP_SREG, NFT_REG_1}, {NFTNL_EXPR_CMP_OP, op}),
              NFTNL_EXPR_CMP_DATA, value, size);
}

void nft_match_family(struct nft *nft, uint8_t family)
{
    nft_load_meta(nft, NFT_META_NFPROTO);
    nft_compare(nft, NFT_CMP_EQ, &family, sizeof(family));
}

void nft_match_protocol(struct nft *nft, uint8_t protocol)
{
    nft_load_meta(nft, NFT_META_L4PROTO);
    nft_compare(nft, NFT_CMP_EQ, &protocol, sizeof(protocol));
}

void nft_match_destination_port(struct nft *nft, uint16_t port)
{
    port = htons(port);
    /* TCP keeps it in the same place. */
    nft_load_payload(nft, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, dest),
                     sizeof(port));
    nft_compare(nft, NFT_CMP_EQ, &port, sizeof(port));
}

void nft_divert(struct nft *nft, uint16_t port)
{
    port = htons(port);
    set_bytes(ADD(nft, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_1}), NFTNL_EXPR_IMM_DATA, &port,
              sizeof(port));
    ADD(nft, "tproxy", {NFTNL_EXPR_TPROXY_FAMILY, NFPROTO_IPV4},
        {NFTNL_EXPR_TPROXY_REG_PORT, NFT_REG_1});
}

static void end_rule(struct nft *nft)
{
    struct nftnl_rule *rule = TAKE(nft->rule);
    if (!rule)
        return;
    nft->failed |= nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, nft->table) < 0 ||
                   nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, nft->chain) < 0;
    nftnl_rule_nlmsg_build_payload(begin_request(nft, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND),
                                   rule);
    nftnl_rule_free(rule);
}

void nft_end_with_verdict(struct nft *nft, uint32_t verdict)
{
    ADD(nft, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT},
        {NFTNL_EXPR_IMM_VERDICT, verdict});
    end_rule(nft);
}

void nft_end_with_jump(struct nft *nft, const char *chain)
{
    struct nftnl_expr *expression = ADD(nft, "immediate", {NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT},
                                        {NFTNL_EXPR_IMM_VERDICT, (uint32_t)NFT_JUMP});
    nft->failed |= expression && nftnl_expr_set_str(expression, NFTNL_EXPR_IMM_CHAIN, chain) < 0;
    end_rule(nft);
}

static void end_with_reject(struct nft *nft, enum nft_reject_types type, uint8_t code)
{
    set_bytes(ADD(nft, "reject", {NFTNL_EXPR_REJECT_TYPE, type}), NFTNL_EXPR_REJECT_CODE, &code,
              sizeof(code));
    end_rule(nft);
}

void nft_end_with_reset(struct nft *nft)
{
    nft_match_protocol(nft, IPPROTO_TCP);
    end_with_reject(nft, NFT_REJECT_TCP_RST, 0);
}

void nft_end_with_unreachable(struct nft *nft, enum nft_reject_inet_code code)
{
    end_with_reject(nft, NFT_REJECT_ICMPX_UNREACH, (uint8_t)code);
}

static void *close_socket(void *fd)
{
    (void)close((int)(intptr_t)fd);
    return NULL;
}

/* Closing the socket of a transaction waits out an RCU grace period: tens of milliseconds. */
static void close_in_background(int *fd)
{
    struct error ignored;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the descriptor is the thread's whole argument
    if (*fd >= 0 && thread_start(close_socket, (void *)(intptr_t)*fd, NULL, &ignored) < 0)
        drop_fd(fd);
}

int nft_commit(struct nft *nft, struct error *err)
{
    begin_message(nft, NFNL_MSG_BATCH_END, 0);
    AUTO(close_in_background)
    int fd = nft->failed ? error_no_memory(err) : netlink_open(NETLINK_NETFILTER, err);
    int result = fd < 0 ? -1 : netlink_send(fd, &nft->batch, err);
    netlink_batch_free(&nft->batch);
    return result < 0 ? error_wrap(err, "set the nftables table %s", nft->table) : 0;
}
