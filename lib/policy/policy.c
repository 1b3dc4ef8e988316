#include "lib/policy/policy.h"

#include <sys/param.h>

#include "lib/policy/rule.h"
#include "lib/sys/cleanup.h"

struct rule_list {
    struct rule *rules;
    size_t count;
    bool denies;
};

struct layer {
    struct rule_list allow, deny;
};

/* The sandbox's own layer, then its ceilings. */
struct policy {
    struct layer *layers;
    size_t count;
};

static int compile_list(char *const *texts, size_t count, bool denies, struct arena *arena,
                        struct rule_list *out, struct error *err)
{
    struct rule *rules = arena_alloc(arena, count, sizeof(*rules));
    if (arena->failed)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (rule_parse(texts[i], arena, &rules[i], err) < 0)
            return -1;
        if (denies && rules[i].passthrough)
            return error_set(err, ERROR_INVALID,
                             "the rule \"%.200s\": only an allow rule can ask for passthrough",
                             texts[i]);
    }
    *out = (struct rule_list){rules, count, denies};
    return 0;
}

static int compile_layer(const Berth__V1__Policy *policy, struct arena *arena, struct layer *out,
                         struct error *err)
{
    if (!policy)
        return 0;
    if (policy->n_allow + policy->n_deny > POLICY_RULES_MAX)
        return error_set(err, ERROR_INVALID, "a policy has at most %d rules, and this one has %zu",
                         POLICY_RULES_MAX, policy->n_allow + policy->n_deny);
    if (compile_list(policy->allow, policy->n_allow, false, arena, &out->allow, err) < 0)
        return -1;
    return compile_list(policy->deny, policy->n_deny, true, arena, &out->deny, err);
}

int policy_check(const Berth__V1__Policy *policy, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct layer layer;
    return compile_layer(policy, &arena, &layer, err);
}

int policy_compile(const Berth__V1__Policy *rules, Berth__V1__Policy *const *ceilings,
                   size_t ceiling_count, struct arena *arena, const struct policy **out,
                   struct error *err)
{
    struct policy *policy = arena_alloc(arena, 1, sizeof(*policy));
    struct layer *layers = arena_alloc(arena, ceiling_count + 1, sizeof(*layers));
    if (!policy || !layers)
        return error_no_memory(err);
    if (compile_layer(rules, arena, &layers[0], err) < 0)
        return -1;
    for (size_t i = 0; i < ceiling_count; i++) {
        if (compile_layer(ceilings[i], arena, &layers[i + 1], err) < 0)
            return error_wrap(err, "a ceiling");
    }
    *policy = (struct policy){layers, ceiling_count + 1};
    *out = policy;
    return 0;
}

static bool covers_host(const struct rule *rule, bool denies, const struct policy_query *query)
{
    if (rule->host == RULE_HOST_ANY)
        return true;
    if (!denies && query->by_name == (rule->host == RULE_HOST_RANGE))
        return false;
    if (rule->host != RULE_HOST_RANGE)
        return query->name && rule_covers_name(rule, query->name);

    struct address inner;
    return query->address &&
           (address_range_holds(&rule->range, query->address) ||
            (address_unwrap(query->address, &inner) && address_range_holds(&rule->range, &inner)));
}

/* With no port, an allow rule for a name means the web's two. So does an https URL that denies,
 * or plain HTTP would get past it. A deny rule with no scheme means all ports, so that denying a
 * name leaves none open. */
static bool means_web_ports(const struct rule *rule, bool denies)
{
    if (!denies)
        return rule->first_port == 0 && rule->name;
    return rule->port_is_implied && rule->scheme == RULE_SCHEME_HTTPS;
}

static bool covers_all_ports(const struct rule *rule, bool denies)
{
    return !means_web_ports(rule, denies) &&
           (rule->first_port == 0 || (rule->first_port == 1 && rule->last_port == UINT16_MAX));
}

static bool covers_port(const struct rule *rule, bool denies, uint16_t port)
{
    if (means_web_ports(rule, denies))
        return port == 80 || port == 443;
    return rule->first_port == 0 || (port >= rule->first_port && port <= rule->last_port);
}

static bool is_about_requests(const struct rule *rule)
{
    return !rule->passthrough && (rule->methods || rule->scheme != RULE_SCHEME_ANY);
}

enum match {
    MATCH_NO,
    MATCH_MAYBE,
    MATCH_AMBIGUOUS,
    MATCH_YES,
};

static enum match match_request(const struct rule *rule, bool denies,
                                const struct policy_query *query)
{
    /* A deny rule ignores the scheme, or speaking the other one on its port would get past it. */
    enum rule_scheme other = query->tls ? RULE_SCHEME_HTTP : RULE_SCHEME_HTTPS;
    if ((!denies && rule->scheme == other) || !rule_covers_method(rule, query->method))
        return MATCH_NO;
    if (!rule->strict_path)
        return MATCH_YES;
    if (query->path->ambiguous)
        return MATCH_AMBIGUOUS;
    bool matches = path_matches(rule->strict_path, query->path->strict) ||
                   (denies && path_matches(rule->loose_path, query->path->loose));
    return matches ? MATCH_YES : MATCH_NO;
}

static enum match match_rule(const struct rule *rule, bool denies, const struct policy_query *query)
{
    if (!covers_host(rule, denies, query))
        return MATCH_NO;
    if (query->port == 0)
        return covers_all_ports(rule, denies) && !is_about_requests(rule) ? MATCH_YES : MATCH_MAYBE;
    if (!covers_port(rule, denies, query->port))
        return MATCH_NO;
    /* A name's address is judged once for a connection, before any request. */
    if (!is_about_requests(rule) || (query->by_name && rule->host == RULE_HOST_RANGE))
        return MATCH_YES;
    return query->method ? match_request(rule, denies, query) : MATCH_MAYBE;
}

struct list_match {
    enum match best;
    const struct rule *rule; /* the first that matches so well */
    bool passthrough;        /* one that matches in full asks for it */
    bool any_host;           /* one that matches in full is "*" */
    bool by_range;           /* one that matches in full is a range */
};

static struct list_match match_list(const struct rule_list *list, const struct policy_query *query)
{
    struct list_match result = {0};
    for (const struct rule *rule = list->rules; rule < list->rules + list->count; rule++) {
        enum match match = match_rule(rule, list->denies, query);
        if (match > result.best) {
            result.best = match;
            result.rule = rule;
        }
        result.passthrough |= match == MATCH_YES && rule->passthrough;
        result.any_host |= match == MATCH_YES && rule->host == RULE_HOST_ANY;
        result.by_range |= match == MATCH_YES && rule->host == RULE_HOST_RANGE;
    }
    return result;
}

static struct policy_verdict judge_layer(const struct layer *layer, bool ceiling,
                                         const struct policy_query *query)
{
    struct list_match deny = match_list(&layer->deny, query);
    struct list_match allow = match_list(&layer->allow, query);
    if (ceiling && layer->allow.count == 0)
        allow = (struct list_match){.best = MATCH_YES, .any_host = true};

    struct policy_verdict verdict = {.by_range = allow.by_range, .by_ceiling = ceiling};
    if (deny.best == MATCH_YES)
        verdict.rule = deny.rule->text;
    else if (allow.best == MATCH_NO)
        verdict.access = POLICY_DENIED;
    else if (allow.best == MATCH_AMBIGUOUS || deny.best == MATCH_AMBIGUOUS)
        verdict.access = POLICY_AMBIGUOUS;
    else if (allow.best == MATCH_MAYBE || deny.best == MATCH_MAYBE)
        verdict.access = POLICY_PARTLY;
    else
        verdict.access = POLICY_ALLOWED;

    /* Passthrough hides the Host header, so a ceiling that lists names must agree to it. */
    verdict.passthrough =
        verdict.access == POLICY_ALLOWED && (allow.passthrough || (ceiling && allow.any_host));
    return verdict;
}

struct policy_verdict policy_judge(const struct policy *policy, const struct policy_query *query)
{
    struct policy_verdict verdict = {.access = POLICY_ALLOWED};
    bool passthrough = true, by_range = false;
    /* Ceilings first: if one refuses, no rule that the user could add would help. */
    for (size_t i = policy->count; i-- > 0;) {
        struct policy_verdict layer = judge_layer(&policy->layers[i], i > 0, query);
        passthrough &= layer.passthrough;
        by_range = layer.by_range;
        if (layer.access < verdict.access)
            verdict = layer;
    }
    verdict.passthrough = passthrough;
    verdict.by_range = by_range;
    return verdict;
}

bool policy_is_closed(const struct policy *policy)
{
    return policy->layers[0].allow.count == 0;
}

static enum policy_port list_port_use(const struct rule_list *list, uint16_t port)
{
    enum policy_port use = POLICY_PORT_RAW;
    for (const struct rule *rule = list->rules; rule < list->rules + list->count; rule++) {
        if (!is_about_requests(rule) || !covers_port(rule, list->denies, port))
            continue;
        if (!covers_all_ports(rule, list->denies))
            return POLICY_PORT_WEB;
        use = POLICY_PORT_MAYBE_WEB;
    }
    return use;
}

enum policy_port policy_port_use(const struct policy *policy, uint16_t port)
{
    enum policy_port use = POLICY_PORT_RAW;
    for (size_t i = 0; i < policy->count; i++) {
        enum policy_port by_allow = list_port_use(&policy->layers[i].allow, port);
        enum policy_port by_deny = list_port_use(&policy->layers[i].deny, port);
        use = MAX(use, MAX(by_allow, by_deny));
    }
    return use;
}
