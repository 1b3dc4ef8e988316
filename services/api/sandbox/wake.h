#pragma once

#include "services/api/journal/operation.h"

/* The ways for a sandbox to run again. */

/* Its request is a WakeSandboxRequest. */
extern const struct operation_kind wake_operation;
/* Its request is a RollbackSandboxRequest. */
extern const struct operation_kind rollback_operation;
