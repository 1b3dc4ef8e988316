#include "services/network/gateway/judge.h"

#include <string.h>

#include "lib/text/text.h"

/* By name, the guest's choice of address counts for nothing, so the query leaves it out. */
static struct policy_query query_for(const struct route *route, const char *method,
                                     const struct path *path)
{
    return (struct policy_query){
        .by_name = route->by_name,
        .name = *route->name ? route->name : NULL,
        .address = route->by_name ? NULL : &route->address,
        .port = route->port,
        .method = method,
        .path = path,
        .tls = route->tls,
    };
}

static struct policy_verdict ask(const struct policy *policy, const struct route *route,
                                 const char *method, const struct path *path)
{
    struct policy_query query = query_for(route, method, path);
    return policy_judge(policy, &query);
}

struct policy_verdict judge_lookup(const struct rules *rules, const char *name)
{
    return policy_judge(rules->policy, &(struct policy_query){.by_name = true, .name = name});
}

bool judge_needs_secret(const struct rules *rules, const struct route *route, const char *method,
                        const struct path *path)
{
    if (!route->by_name || (method && !route->tls))
        return false;
    for (size_t i = 0; i < rules->config->n_grants; i++) {
        if (ask(rules->grants[i], route, method, path).access != POLICY_DENIED)
            return true;
    }
    return false;
}

bool judge_is_selective(const struct rules *rules, const struct route *route)
{
    return ask(rules->policy, route, NULL, NULL).access != POLICY_ALLOWED;
}

bool judge_is_proxied(const struct rules *rules, const struct route *route)
{
    return rules->config->settings->n_proxies > 0 &&
           ask(rules->unproxied, route, NULL, NULL).access != POLICY_ALLOWED;
}

bool judge_is_for_proxy_to_find(const char *name)
{
    return strchr(name, '.') && !name_is_under(name, "localhost") &&
           !name_is_under(name, "localdomain") && !name_is_under(name, "local") &&
           !name_is_under(name, "internal");
}

static struct ruling rule_on_raw(const struct rules *rules, const struct route *route)
{
    struct ruling ruling = {.verdict = ask(rules->policy, route, NULL, NULL)};
    if (ruling.verdict.access == POLICY_DENIED)
        ruling.handling = HANDLING_REFUSE;
    else if (ruling.verdict.access == POLICY_PARTLY || judge_needs_secret(rules, route, NULL, NULL))
        ruling.handling = HANDLING_INSPECT;
    else
        ruling.handling = HANDLING_TUNNEL;
    return ruling;
}

/* Several names may share an address, and raw bytes do not say which is meant. So one name that is
 * denied, or whose requests must be read, settles it for all. */
static struct ruling rule_on_given_names(const struct rules *rules, const struct book *book,
                                         struct route *route)
{
    struct ruling best = {0};
    struct route named = *route;
    named.by_name = true;
    const char *name;
    for (size_t cursor = 0; (name = book_next(book, &route->address, &cursor));) {
        TEXT_COPY(named.name, name);
        struct ruling ruling = rule_on_raw(rules, &named);
        bool settles = ruling.handling == HANDLING_INSPECT || ruling.verdict.rule;
        if (settles || best.handling != HANDLING_TUNNEL) {
            best = ruling;
            *route = named;
        }
        if (settles)
            break;
    }
    return best;
}

static bool is_web_port(const struct rules *rules, uint16_t port)
{
    bool web = port == ROUTE_HTTP_PORT || port == ROUTE_HTTPS_PORT ||
               policy_port_use(rules->policy, port) == POLICY_PORT_WEB;
    for (size_t i = 0; !web && i < rules->config->n_grants; i++)
        web = policy_port_use(rules->grants[i], port) == POLICY_PORT_WEB;
    return web;
}

struct ruling judge_connection(const struct rules *rules, const struct book *book,
                               struct route *route)
{
    if (is_web_port(rules, route->port))
        return (struct ruling){.handling = HANDLING_INSPECT};

    struct ruling ruling = rule_on_given_names(rules, book, route);
    if (ruling.handling == HANDLING_REFUSE && !ruling.verdict.rule) {
        route->by_name = false;
        struct ruling by_address = rule_on_raw(rules, route);
        if (by_address.handling != HANDLING_REFUSE || !*route->name)
            ruling = by_address;
    }
    /* Web traffic says its own name, so it needs no address from this gateway. */
    if (ruling.handling == HANDLING_REFUSE &&
        policy_port_use(rules->policy, route->port) == POLICY_PORT_MAYBE_WEB)
        ruling.handling = HANDLING_INSPECT;
    return ruling;
}

struct ruling judge_hello(const struct rules *rules, struct route *route)
{
    struct policy_verdict verdict = {0};
    route->by_name = *route->name;
    if (route->by_name) {
        verdict = ask(rules->policy, route, NULL, NULL);
        if (verdict.passthrough && !judge_needs_secret(rules, route, NULL, NULL))
            return (struct ruling){.handling = HANDLING_TUNNEL};
        if (verdict.access != POLICY_DENIED)
            return (struct ruling){.handling = HANDLING_INSPECT};
    }

    /* "*" is not enough here: leaving out the name would then get past any rule that denies one. */
    route->by_name = false;
    struct policy_verdict by_address = ask(rules->policy, route, NULL, NULL);
    if (by_address.access == POLICY_ALLOWED && by_address.by_range)
        return (struct ruling){.handling = HANDLING_TUNNEL};
    if (!*route->name && by_address.access == POLICY_DENIED)
        verdict = by_address;
    return (struct ruling){.handling = HANDLING_REFUSE, .verdict = verdict};
}

struct policy_verdict judge_request(const struct rules *rules, struct route *route,
                                    const char *method, const struct path *path)
{
    route->by_name = *route->name;
    struct policy_verdict verdict = ask(rules->policy, route, method, path);
    if (verdict.access != POLICY_DENIED || !route->by_name || route->tls)
        return verdict;

    route->by_name = false;
    struct policy_verdict by_address = ask(rules->policy, route, method, path);
    return by_address.access == POLICY_ALLOWED && by_address.by_range ? by_address : verdict;
}

bool judge_tunnel_stands(const struct rules *rules, const struct book *book,
                         const struct route *route, bool inspected)
{
    struct route again = *route;
    if (inspected)
        return judge_hello(rules, &again).handling == HANDLING_TUNNEL &&
               again.by_name == route->by_name;
    if (route->by_name)
        return !is_web_port(rules, route->port) &&
               rule_on_raw(rules, route).handling == HANDLING_TUNNEL;
    return judge_connection(rules, book, &again).handling == HANDLING_TUNNEL;
}

static bool is_closed(const struct rules *rules, const struct address *address)
{
    for (size_t i = 0; i < rules->config->settings->n_opened_ranges; i++) {
        if (address_range_holds(&rules->opened_ranges[i], address))
            return false;
    }
    struct address inner = *address;
    address_unwrap(address, &inner);
    for (size_t i = 0; i < rules->config->n_node_addresses; i++) {
        if (address_equal(&rules->node_addresses[i], &inner))
            return true;
    }
    return !address_is_public(address);
}

int judge_address(const struct rules *rules, const struct route *route,
                  const struct address *address, struct error *err)
{
    if (is_closed(rules, address))
        return error_set(err, ERROR_DENIED,
                         "its address is private or the node's own, and the operator has not "
                         "opened it in BERTH_PRIVATE_RANGES");
    struct policy_query query = query_for(route, NULL, NULL);
    query.address = address;
    struct policy_verdict verdict = policy_judge(rules->policy, &query);
    if (verdict.rule)
        return error_set(err, ERROR_DENIED, "the rule \"%s\" denies its address", verdict.rule);
    if (verdict.access == POLICY_DENIED)
        return error_set(err, ERROR_DENIED, "no rule allows it");
    return 0;
}
