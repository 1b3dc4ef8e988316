#pragma once

#include "lib/rpc/server.h"
#include "services/vm/guest/call.h"

/* ProcessService and FileService, with each call passed on to the agent of the VM that it names. */
extern const struct rpc_service guest_process_service;
extern const struct rpc_service guest_file_service;

/* Passes on each of an agent's replies, and returns its outcome. */
int guest_relay_replies(struct guest_call *from, struct rpc_call *call, struct error *err);

/* The program that serves them defines this; `context` is its server's. It gives a new reference to
 * a VM's channel, or ERROR_CONFLICT, which tells the caller that nothing was done, for a VM that is
 * unknown, paused or dead. */
int guest_relay_find_channel(void *context, const char *vm_id, struct guest_channel **out,
                             struct error *err);
