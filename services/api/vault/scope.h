#pragma once

#include <stdbool.h>

#include "berth/v1/credential.pb-c.h"
#include "lib/error/error.h"

struct rpc_call;

/* A caller, in the credential service's terms. What these return borrows from the call. */

/* The caller's project or, unless `sandbox_id` is empty, a sandbox in it. */
Berth__V1__Owner scope_owner(const struct rpc_call *call, char *sandbox_id);

Berth__V1__Caller scope_caller(const struct rpc_call *call);

/* ERROR_NOT_FOUND unless the sandbox is in the caller's project. With `or_deleted`, one that was
 * deleted lately will do. */
int scope_check_sandbox(struct rpc_call *call, const char *sandbox_id, bool or_deleted,
                        struct error *err);
