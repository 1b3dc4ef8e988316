#include "services/network/gateway/tls/leaves.h"

#include "lib/policy/rule.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/network/gateway/judge.h"
#include "services/network/gateway/link.h"
#include "services/network/gateway/tls/tls.h"

#define LEAVES_MAX 256
#define AHEAD_MAX 16
#define RETRY_MS 1000

struct leaf {
    struct list link;
    char name[NAME_SIZE];
    struct buffer certificate;
    int64_t renew_ms;
    bool outdated; /* a handshake should wait for its renewal, as the guest may not trust it */
    struct call *call;
    struct list waiters;
};

struct leaves {
    struct task task;
    struct gateway *gateway;
    struct list leaves; /* the least lately used first */
    size_t count;
    struct buffer public_key;
    bool ask_ahead;
};

static void evict_one(struct leaves *leaves)
{
    struct leaf *leaf = CONTAINER_OF(leaves->leaves.next, struct leaf, link);
    waiters_wake(&leaf->waiters);
    call_drop(&leaf->call);
    buffer_free(&leaf->certificate);
    list_remove(&leaf->link);
    leaves->count--;
    free(leaf);
}

static struct leaf *find_or_add(struct leaves *leaves, const char *name)
{
    LIST_EACH (link, &leaves->leaves) {
        struct leaf *leaf = CONTAINER_OF(link, struct leaf, link);
        if (text_equal(leaf->name, name)) {
            list_remove(link);
            list_append(&leaves->leaves, link);
            return leaf;
        }
    }
    if (leaves->count >= LEAVES_MAX) {
        if (CONTAINER_OF(leaves->leaves.next, struct leaf, link)->call)
            return NULL;
        evict_one(leaves);
    }
    struct leaf *leaf = calloc(1, sizeof(*leaf));
    if (!leaf)
        return NULL;
    TEXT_COPY(leaf->name, name);
    list_init(&leaf->waiters);
    list_append(&leaves->leaves, &leaf->link);
    leaves->count++;
    return leaf;
}

static void renew_if_due(struct leaves *leaves, struct leaf *leaf)
{
    struct error ignored;
    if (leaf->call || leaves->task.loop->now_ms < leaf->renew_ms)
        return;
    if (leaves->public_key.size == 0 &&
        tls_public_key(leaves->gateway->tls, &leaves->public_key, &ignored) < 0)
        return;
    Berth__V1__IssueCertificateRequest certificate = BERTH__V1__ISSUE_CERTIFICATE_REQUEST__INIT;
    certificate.name = leaf->name;
    certificate.public_key =
        (ProtobufCBinaryData){leaves->public_key.size, (uint8_t *)leaves->public_key.data};
    Berth__V1__GatewayCall request = BERTH__V1__GATEWAY_CALL__INIT;
    request.kind_case = BERTH__V1__GATEWAY_CALL__KIND_CERTIFICATE;
    request.certificate = &certificate;
    leaf->call = call_start(leaves->gateway->link, &request, &leaves->task);
}

int leaves_find(struct leaves *leaves, const char *name, struct waiter *waiter,
                ProtobufCBinaryData *out)
{
    struct leaf *leaf = find_or_add(leaves, name);
    if (!leaf)
        return -1;
    renew_if_due(leaves, leaf);
    if (leaf->call && (leaf->outdated || leaf->certificate.size == 0)) {
        list_append(&leaf->waiters, &waiter->link);
        return 0;
    }
    *out = (ProtobufCBinaryData){leaf->certificate.size, (uint8_t *)leaf->certificate.data};
    return out->len > 0 ? 1 : -1;
}

static void take_answer(struct leaves *leaves, struct leaf *leaf)
{
    const Berth__V1__IssuedCertificate *issued = call_answer(leaf->call)->certificate;
    leaf->renew_ms = leaves->task.loop->now_ms + RETRY_MS;
    leaf->outdated = false;
    if (issued) {
        buffer_free(&leaf->certificate);
        buffer_append(&leaf->certificate, issued->certificate.data, issued->certificate.len);
        leaf->renew_ms += (int64_t)issued->reuse_ms;
    }
    call_drop(&leaf->call);
    waiters_wake(&leaf->waiters);
}

/* These names then work even if the vault is down by the time that they are first used. */
static void ask_ahead(struct leaves *leaves, const Berth__V1__Policy *policy, size_t *left)
{
    AUTO(arena_free) struct arena arena = {0};
    for (size_t i = 0; policy && i<policy->n_allow && * left> 0; i++) {
        struct rule rule;
        struct error ignored;
        if (rule_parse(policy->allow[i], &arena, &rule, &ignored) < 0 ||
            rule.host != RULE_HOST_NAME)
            continue;
        struct route route = {.port = rule.scheme == RULE_SCHEME_HTTPS ? rule.first_port
                                                                       : ROUTE_HTTPS_PORT};
        TEXT_COPY(route.name, rule.name);
        if (judge_hello(leaves->gateway->rules, &route).handling != HANDLING_INSPECT)
            continue;
        struct leaf *leaf = find_or_add(leaves, rule.name);
        if (leaf)
            renew_if_due(leaves, leaf);
        --*left;
    }
}

static void run(struct task *task)
{
    struct leaves *leaves = CONTAINER_OF(task, struct leaves, task);
    LIST_EACH (link, &leaves->leaves) {
        struct leaf *leaf = CONTAINER_OF(link, struct leaf, link);
        if (leaf->call && call_answer(leaf->call))
            take_answer(leaves, leaf);
    }
    if (!leaves->ask_ahead)
        return;
    leaves->ask_ahead = false;
    const Berth__V1__GatewayConfig *config = leaves->gateway->rules->config;
    size_t left = AHEAD_MAX;
    for (size_t i = 0; i < config->n_grants; i++)
        ask_ahead(leaves, config->grants[i], &left);
    ask_ahead(leaves, config->policy, &left);
}

void leaves_renew(struct leaves *leaves)
{
    LIST_EACH (link, &leaves->leaves) {
        struct leaf *leaf = CONTAINER_OF(link, struct leaf, link);
        leaf->renew_ms = 0;
        leaf->outdated = true;
        call_drop(&leaf->call);
        waiters_wake(&leaf->waiters);
    }
    leaves->ask_ahead = true;
    task_wake(&leaves->task);
}

int leaves_start(struct gateway *gateway, struct error *err)
{
    struct leaves *leaves = gateway->leaves = calloc(1, sizeof(*leaves));
    if (!leaves)
        return error_no_memory(err);
    leaves->gateway = gateway;
    list_init(&leaves->leaves);
    task_start(&leaves->task, &gateway->loop, run);
    return 0;
}
