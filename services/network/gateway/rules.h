#pragma once

#include "berth/v1/gateway.pb-c.h"
#include "lib/policy/policy.h"

/* A GatewayConfig, checked and compiled. All of it lives in the arena that holds the message. */
struct rules {
    const Berth__V1__GatewayConfig *config;
    const struct policy *policy;
    const struct policy **grants; /* one for each of the config's */
    const struct policy *unproxied;
    struct address_range *opened_ranges;
    struct address *node_addresses;
    size_t max_connections;
    uint64_t max_bytes_per_second;
};

int rules_compile(const Berth__V1__GatewayConfig *config, struct arena *arena,
                  const struct rules **out, struct error *err);
