#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/policy/policy.h"
#include "services/network/gateway/gateway.h"
#include "services/network/gateway/http/head.h"
#include "services/network/gateway/route.h"

/* Puts refusals on record, and words them. `request` is NULL for a connection or a DNS query. */

#define REFUSAL_TEXT_SIZE 2048

/* Fills in what the audit log may know of an attempt: never its query. */
void refusal_describe(const struct route *route, const struct head *request, struct arena *arena,
                      Berth__V1__Attempt *out);

/* Each of these also writes what to tell the guest, unless `out_text` is NULL. */

/* A refusal that no rule of the sandbox's would lift. */
void refusal_record(struct gateway *gateway, const struct route *route, const struct head *request,
                    const char *reason, char out_text[REFUSAL_TEXT_SIZE]);

/* A refusal by the policy, with a rule that would lift it and no other, if there is one. */
void refusal_record_verdict(struct gateway *gateway, const struct route *route,
                            const struct head *request, const struct policy_verdict *verdict,
                            char out_text[REFUSAL_TEXT_SIZE]);
