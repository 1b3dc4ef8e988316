#pragma once

#include "berth/v1/api.pb-c.h"
#include "services/api/journal/operation.h"

struct rpc_call;

/* The first half of a create: checking the request, and adding the sandbox's row. */

/* SandboxService.CreateSandbox. */
int admission_serve(struct rpc_call *call, const Berth__V1__CreateSandboxRequest *request,
                    Berth__V1__Sandbox *reply, struct error *err);

/* The create operation's enter(). A sandbox that gets a pooled machine here is running when the
 * statement commits, and its caller is answered. The operation still holds it, so every call on it
 * waits until the machine has the sandbox's identity and policy. */
int admission_enter(struct operation *operation, const void *opaque, struct error *err);
