#pragma once

#include "services/api/e2b/call.h"

/* E2B's `network.rules`, which add headers to requests. Each header becomes a composed secret of
 * the sandbox's own, so the gateway adds it, and the guest never holds it. */

/* Checks them, and gives the list of SetSecretRequests that they stand for. `rules` may be NULL. */
json_t *e2b_rules_translate(struct e2b_call *call, json_t *rules, struct error *err);

/* Stores those secrets, and replaces the sandbox's policy by the "allow" and "deny" of `egress`
 * with them granted. Grants and limits that were set natively stay. */
int e2b_rules_apply(struct e2b_call *call, const Berth__V1__Sandbox *sandbox, json_t *secrets,
                    json_t *egress, struct error *err);

/* Put `rules`, which may be NULL, in a sandbox's notes, and back in their `network`. */
int e2b_rules_keep(struct e2b_call *call, const json_t *rules, json_t *notes, struct error *err);
int e2b_rules_recall(struct e2b_call *call, json_t *notes, struct error *err);
