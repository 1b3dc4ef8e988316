#pragma once

#include "berth/v1/gateway.pb-c.h"
#include "services/network/gateway/gateway.h"

/* The gateway's one connection to the network service, which brings its rules and answers its
 * calls. While the service is away the rules stand, and calls wait for it. */

/* Accepts the service on `listen_fd`. After each new set of rules it calls `on_rules`. */
int link_start(struct gateway *gateway, int listen_fd, void (*on_rules)(struct gateway *),
               struct error *err);

/* A question to the service. */
struct call;

/* Wakes `task` when it has ended. Sets the request's id. Returns NULL for want of memory. */
struct call *call_start(struct link *link, Berth__V1__GatewayCall *request, struct task *task);

/* NULL until it has ended, and empty if it failed. The call owns it. */
const Berth__V1__GatewayAnswer *call_answer(const struct call *call);

/* Wipes and frees it, ended or not, and clears `*call`, which may be NULL. */
void call_drop(struct call **call);

/* Sends a refusal until it is on record. Past a bound on those waiting, it is only counted. */
void link_report(struct link *link, Berth__V1__Refusal *refusal);
