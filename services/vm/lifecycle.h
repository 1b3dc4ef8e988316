#pragma once

#include "lib/rpc/server.h"
#include "services/vm/node.h"

/* Making and ending VMs, as vm.proto describes. */

/* Checks a request to boot or restore, and returns the VM that it asks for, neither registered nor
 * started; or NULL. */
struct vm *lifecycle_plan(const struct host *host, const Berth__V1__StartVmRequest *request,
                          bool restore, struct error *err);

/* Starts the planned VM, or finishes starting an equal one, and returns a reference or NULL.
 * `identity` may be NULL. If `call` is cancelled while the guest boots, the VM stays starting. */
struct vm *lifecycle_start(struct node *node, const struct rpc_call *call, struct vm *planned,
                           const Berth__V1__Identity *identity, struct error *err);

/* Ends whatever operation is under way, and so does not wait on a VMM or guest that hangs. */
int lifecycle_destroy(struct registry *registry, struct vm *vm, struct error *err);
