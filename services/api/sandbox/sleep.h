#pragma once

#include "services/api/journal/operation.h"

/* The ways for a sandbox to stop running. None takes a request. */

extern const struct operation_kind pause_operation;
extern const struct operation_kind suspend_operation;
/* A suspend that gives way to a call that has just come. */
extern const struct operation_kind idle_operation;
extern const struct operation_kind delete_operation;
/* A delete, or by `suspend_at_expiry` a suspend, that gives way to a lifetime just lengthened. */
extern const struct operation_kind expire_operation;
