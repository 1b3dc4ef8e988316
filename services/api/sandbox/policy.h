#pragma once

#include "services/api/sandbox/sandbox.h"

/* A sandbox's rules and grants. */

/* The Policy that a request's fields of the same names make. It borrows them. */
#define POLICY_OF(request)                                                                         \
    {                                                                                              \
        .base = PROTOBUF_C_MESSAGE_INIT(&berth__v1__policy__descriptor),                           \
        .n_allow = (request)->n_allow, .allow = (request)->allow, .n_deny = (request)->n_deny,     \
        .deny = (request)->deny, .n_secrets = (request)->n_secrets, .secrets = (request)->secrets, \
        .max_connections = (request)->max_connections,                                             \
        .max_bytes_per_second = (request)->max_bytes_per_second,                                   \
    }

/* Refuses a malformed rule or an unknown secret. */
int policy_admit(struct rpc_call *call, const char *sandbox_id, const Berth__V1__Policy *policy,
                 struct error *err);

/* Puts a policy that the caller has set in the audit log, once however often it repeats the call.
 */
void policy_record(struct rpc_call *call, const char *sandbox_id, const Berth__V1__Policy *policy);

/* SandboxService.SetPolicy. */
int policy_serve(struct rpc_call *call, const Berth__V1__SetPolicyRequest *request,
                 Berth__V1__Policy *reply, struct error *err);

extern const struct operation_kind policy_operation;

/* Brings a changed ceiling, secret or CA to the VMs of an organisation, or of one of its projects
 * or sandboxes where those are not NULL. Those that it fails to reach are tried again until they
 * have it. It succeeds once their gateways have it; refresh_check_project() tells of the guests. */
int policy_push_changed(struct api *api, const char *org_id, const char *project_id,
                        const char *sandbox_id, struct error *err);
