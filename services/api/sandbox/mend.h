#pragma once

#include "services/api/sandbox/sandbox.h"

/* Making a sandbox's machine match its row. */

/* The undo of every operation on a sandbox. If the node cannot be reached, the sandbox is marked
 * stale, and a timer mends it later. */
void mend_undo(struct operation *operation);

/* Sends a sandbox that has a VM its policy and ceilings. Unless the policy grants a secret, this
 * needs no vault. */
int mend_rules(struct operation *operation, const struct sandbox *sandbox, struct error *err);

/* Brings a stale sandbox up to date, or marks it failed if its VM is lost. */
extern const struct operation_kind mend_operation;
