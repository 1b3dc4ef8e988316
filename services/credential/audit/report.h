#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

struct credential;
struct rpc_call;

/* Audit records of what guests and other services did. */

/* The most attempts or refusals in one call. */
#define REPORT_BATCH_MAX 256

/* A record of what a guest asked for, with its query dropped. Text that is too long is cut and
 * marked, which the path of a use from a gateway never is. `attempt` may be NULL. Check the arena
 * afterwards. */
Berth__V1__AuditRecord report_attempt(Berth__V1__AuditRecord__Kind kind,
                                      const Berth__V1__Owner *sandbox,
                                      const Berth__V1__Attempt *attempt, struct arena *arena);

/* Appends as many of a sandbox's refusals as its allowance permits, and counts the rest. */
int report_refusals(struct credential *credential, const Berth__V1__Owner *sandbox,
                    Berth__V1__AuditRecord *records, size_t count, uint64_t omitted,
                    struct error *err);

/* Handlers for the calls that credential.proto describes. */
int report_record_refusals(struct rpc_call *call, const Berth__V1__RecordRefusalsRequest *request,
                           Berth__V1__Empty *reply, struct error *err);
int report_record_change(struct rpc_call *call, const Berth__V1__RecordChangeRequest *request,
                         Berth__V1__Empty *reply, struct error *err);
