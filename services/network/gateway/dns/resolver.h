#pragma once

/* Before ldns, which otherwise defines bool itself. */
#include <stdbool.h>

#include <ldns/ldns.h>

#include "lib/policy/address.h"
#include "services/network/gateway/gateway.h"

/* Asks the operator's DNS servers. Only a name that the policy allows may be brought here. */

int resolver_start(struct gateway *gateway, struct error *err);

struct lookup;

enum lookup_status {
    LOOKUP_PENDING,
    LOOKUP_ANSWERED, /* perhaps with no record of that type */
    LOOKUP_NO_NAME,
    LOOKUP_FAILED,
};

/* Wakes `task` when it has ended. Returns NULL if too many are under way. */
struct lookup *lookup_start(struct resolver *resolver, const char *name, ldns_rr_type type,
                            struct task *task);

enum lookup_status lookup_status(const struct lookup *lookup);

/* The answer's records of the type that was asked for, at the end of any aliases. NULL or false
 * past the last. */
const ldns_rr *lookup_record(const struct lookup *lookup, size_t index);
bool lookup_address(const struct lookup *lookup, size_t index, struct address *out);

/* Frees it, ended or not, and clears `*lookup`, which may be NULL. */
void lookup_drop(struct lookup **lookup);
