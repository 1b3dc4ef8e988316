#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/error/error.h"

struct rpc_call;

/* Reading the audit logs. Handlers for the calls that credential.proto describes. */

int query_read_audit(struct rpc_call *call, const Berth__V1__ReadAuditRequest *request,
                     Berth__V1__ListAuditRecordsResponse *reply, struct error *err);

int query_check_audit(struct rpc_call *call, const Berth__V1__CheckAuditRequest *request,
                      Berth__V1__AuditSummary *reply, struct error *err);

int query_refused_rules(struct rpc_call *call, const Berth__V1__Owner *sandbox,
                        Berth__V1__SuggestedRules *reply, struct error *err);
