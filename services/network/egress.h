#pragma once

#include "berth/v1/gateway.pb-c.h"
#include "lib/rpc/client.h"

/* What all of this node's gateways have in common. It does not change once it is open. */
struct egress {
    struct arena arena;
    Berth__V1__EgressSettings *settings;
    int anchors_fd;
    struct rpc_stub credential, injection;
};

/* Reads the settings and installs the kernel's rules on gateways. */
int egress_open(struct egress **out, struct error *err);

/* Leaves the kernel's rules in place. Accepts NULL. */
void egress_close(struct egress *egress);

/* Checks a policy, and asks the vault which requests its secrets apply to. `out` borrows from
 * `request` and `arena`. */
int egress_make_record(const struct egress *egress,
                       const Berth__V1__SetNetworkPolicyRequest *request, struct arena *arena,
                       Berth__V1__NetworkRecord *out, struct error *err);

/* `out` borrows from all the others. */
int egress_make_config(const struct egress *egress, const Berth__V1__NetworkRecord *record,
                       struct arena *arena, Berth__V1__GatewayConfig *out, struct error *err);

/* The sandbox that a policy is for. The result borrows from it. */
Berth__V1__Owner egress_owner(const Berth__V1__SetNetworkPolicyRequest *request);
