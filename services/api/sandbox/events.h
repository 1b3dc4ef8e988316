#pragma once

#include "services/api/sandbox/sandbox.h"

/* SandboxService.WatchSandbox. */
int events_watch(struct rpc_call *call, const Berth__V1__WatchSandboxRequest *request,
                 struct error *err);
