#pragma once

#include "services/api/sandbox/sandbox.h"

/* SandboxService.CreateSandbox. */
int create_serve(struct rpc_call *call, const Berth__V1__CreateSandboxRequest *request,
                 Berth__V1__Sandbox *reply, struct error *err);

extern const struct operation_kind create_operation;
