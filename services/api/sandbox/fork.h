#pragma once

#include "services/api/sandbox/sandbox.h"

/* SandboxService.ForkSandbox. */
int fork_serve(struct rpc_call *call, const Berth__V1__ForkSandboxRequest *request,
               Berth__V1__ForkSandboxResponse *reply, struct error *err);

extern const struct operation_kind fork_operation;
