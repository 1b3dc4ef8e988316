#include "services/network/gateway/rules.h"

#include "services/network/wire.h"

/* Zero is no limit. */
static uint64_t tighter(uint64_t limit, uint64_t other)
{
    return other != 0 && (limit == 0 || other < limit) ? other : limit;
}

static void tighten(struct rules *rules, const Berth__V1__Policy *policy)
{
    if (!policy)
        return;
    rules->max_connections = tighter(rules->max_connections, policy->max_connections);
    rules->max_bytes_per_second =
        tighter(rules->max_bytes_per_second, policy->max_bytes_per_second);
}

static int compile_policies(struct rules *rules, struct arena *arena, struct error *err)
{
    const Berth__V1__GatewayConfig *config = rules->config;
    rules->grants = arena_alloc(arena, config->n_grants, sizeof(*rules->grants));
    if (!rules->grants)
        return error_no_memory(err);
    for (size_t i = 0; i < config->n_grants; i++) {
        if (policy_compile(config->grants[i], NULL, 0, arena, &rules->grants[i], err) < 0)
            return -1;
    }
    if (policy_compile(config->settings->unproxied, NULL, 0, arena, &rules->unproxied, err) < 0)
        return -1;
    return policy_compile(config->policy, config->ceilings, config->n_ceilings, arena,
                          &rules->policy, err);
}

static int compile_addresses(struct rules *rules, struct arena *arena, struct error *err)
{
    const Berth__V1__GatewayConfig *config = rules->config;
    const Berth__V1__EgressSettings *settings = config->settings;
    rules->opened_ranges =
        arena_alloc(arena, settings->n_opened_ranges, sizeof(*rules->opened_ranges));
    rules->node_addresses =
        arena_alloc(arena, config->n_node_addresses, sizeof(*rules->node_addresses));
    if (!rules->opened_ranges || !rules->node_addresses)
        return error_no_memory(err);
    for (size_t i = 0; i < settings->n_opened_ranges; i++) {
        if (address_range_parse(settings->opened_ranges[i], &rules->opened_ranges[i], err) < 0)
            return -1;
    }
    for (size_t i = 0; i < config->n_node_addresses; i++) {
        if (!address_parse(config->node_addresses[i], &rules->node_addresses[i]))
            return error_set(err, ERROR_INVALID, "an address of the node is malformed");
    }
    return 0;
}

int rules_compile(const Berth__V1__GatewayConfig *config, struct arena *arena,
                  const struct rules **out, struct error *err)
{
    if (config->version > WIRE_VERSION || !config->settings)
        return error_set(err, ERROR_UNSUPPORTED, "the configuration is from a later version");
    struct rules *rules = arena_alloc(arena, 1, sizeof(*rules));
    if (!rules)
        return error_no_memory(err);
    *rules = (struct rules){
        .config = config,
        .max_connections = config->settings->max_connections,
        .max_bytes_per_second = config->settings->max_bytes_per_second,
    };
    tighten(rules, config->policy);
    for (size_t i = 0; i < config->n_ceilings; i++)
        tighten(rules, config->ceilings[i]);
    if (compile_policies(rules, arena, err) < 0 || compile_addresses(rules, arena, err) < 0)
        return -1;
    *out = rules;
    return 0;
}
