#pragma once

#include "services/api/node/capture.h"
#include "services/api/sandbox/sandbox.h"

/* Stores a sandbox as it is now. A running one runs on if `resume` is set, a suspended one gives
 * the snapshot that it already has, and a failed one gives its disk. */
int save_sandbox(struct operation *operation, const struct sandbox *sandbox, bool resume,
                 struct capture *out, struct error *err);
