#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "berth/v1/common.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/policy/address.h"
#include "lib/policy/path.h"

/* Allow and deny rules together, in one policy or ceiling. */
#define POLICY_RULES_MAX 1024

/* ERROR_INVALID, naming the rule and its fault, unless all the rules are well formed and within
 * the limit. Accepts NULL. The names of secrets are not its concern. */
int policy_check(const Berth__V1__Policy *policy, struct error *err);

/* A sandbox's rules under its ceilings, ready to judge. Immutable, so safe from any thread. */
struct policy;

/* `*out` lives in `arena`, and borrows nothing. `rules` may be NULL, which allows nothing. */
int policy_compile(const Berth__V1__Policy *rules, Berth__V1__Policy *const *ceilings,
                   size_t ceiling_count, struct arena *arena, const struct policy **out,
                   struct error *err);

/* What a guest wants to reach. Whatever is left zero is not known yet. */
struct policy_query {
    /* Which of `name` and `address` the gateway would dial, and so which a rule must allow. A deny
     * rule may match either. */
    bool by_name;
    const char *name; /* normalised */
    const struct address *address;
    uint16_t port;
    /* These three describe a request, and are given together. */
    const char *method;
    const struct path *path;
    bool tls;
};

enum policy_access {
    POLICY_DENIED,
    POLICY_AMBIGUOUS, /* a rule must look at the request's path, which has no one meaning */
    POLICY_PARTLY,    /* it depends on the port or the request, which the query does not give */
    POLICY_ALLOWED,
};

struct policy_verdict {
    enum policy_access access;
    /* Allowed, and the rules ask that TLS be left alone. */
    bool passthrough;
    /* The sandbox has a rule for the address itself, and not merely "*". */
    bool by_range;
    /* If denied: the deny rule, or NULL for want of an allow rule; and whether in a ceiling. */
    const char *rule;
    bool by_ceiling;
};

struct policy_verdict policy_judge(const struct policy *policy, const struct policy_query *query);

/* True if the sandbox has no allow rule at all. */
bool policy_is_closed(const struct policy *policy);

/* What the rules about requests say of a port. */
enum policy_port {
    POLICY_PORT_RAW,
    POLICY_PORT_MAYBE_WEB, /* one covers every port */
    POLICY_PORT_WEB,       /* one names this port, which therefore carries HTTP or HTTPS */
};

enum policy_port policy_port_use(const struct policy *policy, uint16_t port);
