#pragma once

#include "services/api/sandbox/sandbox.h"

/* A sandbox's lifetime, idle time and rolling checkpoints. */

/* Starts the operations that are due, and those that mend stale sandboxes. */
int timers_fire(struct api *api, struct error *err);

/* SandboxService.UpdateSandbox. */
int timers_update(struct rpc_call *call, const Berth__V1__UpdateSandboxRequest *request,
                  Berth__V1__Sandbox *reply, struct error *err);
