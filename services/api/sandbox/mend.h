#pragma once

#include "services/api/sandbox/sandbox.h"

/* Making a sandbox's machine match its row. */

/* The undo of every operation on a sandbox. If the node cannot be reached, the sandbox is marked
 * stale, and a timer mends it later. */
void mend_undo(struct operation *operation);

/* Gives a running guest its identity again. A guest can refuse or stall, and must not hold up a
 * change by that, so a failure is only logged. */
void mend_identity(struct operation *operation, const struct sandbox *sandbox);

/* Brings a stale sandbox up to date, or marks it failed if its VM is lost. */
extern const struct operation_kind mend_operation;
