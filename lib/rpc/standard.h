#pragma once

#include "lib/rpc/server.h"

/* Private to lib/rpc: the services that every server has, and what they and direct calls need of
 * it. */

extern const struct rpc_service health_service;
extern const struct rpc_service reflection_service;
extern const struct rpc_service reflection_v1alpha_service;

#define SERVER_SOCKET_MODE 0660

enum server_state {
    SERVER_NOT_READY,
    SERVER_READY,
    SERVER_STOPPING
};

/* Takes a call from its arrival to its handler's end. */
int server_handle(struct rpc_call *call, struct error *err);

/* Counts and logs it. `failure` is NULL after success. */
void server_record(const struct rpc_call *call, const struct error *failure);

/* Those of the call's server, ending with NULL. */
const struct rpc_service *const *server_services(const struct rpc_call *call);

enum server_state server_state(const struct rpc_call *call);

/* Waits until the state may no longer be `known`, or the deadline. Fails if the call is cancelled.
 */
int server_wait_for_change(struct rpc_call *call, enum server_state known, int64_t deadline_ms,
                           struct error *err);
