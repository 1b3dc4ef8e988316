#pragma once

#include <stdint.h>

#include "berth/v1/api.pb-c.h"
#include "lib/db/db.h"
#include "services/api/api.h"
#include "services/api/journal/operation.h"
#include "services/api/journal/presence.h"

struct rpc_call;

/* The journal's rows in PostgreSQL. */

// clang-format off
#define LEDGER_OR_NULL(id) (*(id) ? (id) : NULL)
/* The eight arguments of journal_operation(). */
#define LEDGER_ARGS(operation) \
    DB_TEXT((operation)->id), DB_TEXT((operation)->kind->name), \
    DB_TEXT(LEDGER_OR_NULL((operation)->project_id)), \
    DB_TEXT(LEDGER_OR_NULL((operation)->sandbox_id)), DB_MESSAGE((operation)->request), \
    DB_TEXT((operation)->cause), DB_INT(presence_owner((operation)->api->presence)), \
    DB_INT((operation)->attempts_left)
// clang-format on

/* Journals the operation, and holds its sandbox, for which it waits until the deadline. `call` may
 * be NULL. ERROR_EXISTS means that an operation with this id runs or has succeeded. */
int ledger_enter(struct operation *operation, struct rpc_call *call, int64_t deadline_ms,
                 struct error *err);

/* Ends the operation as failed, unless it has ended. */
int ledger_fail(struct operation *operation, const struct error *cause, struct error *err);

/* Discards what an interrupted run prepared, so that it can run again. */
int ledger_restart(struct operation *operation, struct error *err);

/* Returns 0 while it runs, or 1 once it has ended: then `outcome` has its error, which is
 * ERROR_NONE after success, and the operation has its result. */
int ledger_read_outcome(struct operation *operation, struct error *outcome, struct error *err);

/* Makes a running operation this replica's, if it already is or if its own is gone, and reads the
 * rest of it. The operation has its id and kind. ERROR_CONFLICT if it cannot be had. */
int ledger_adopt(struct operation *operation, struct error *err);

/* SandboxService.GetOperation. */
int ledger_get(struct rpc_call *call, const Berth__V1__OperationRef *request,
               Berth__V1__Operation *reply, struct error *err);
