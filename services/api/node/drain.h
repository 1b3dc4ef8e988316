#pragma once

#include <stdbool.h>

#include "berth/v1/api.pb-c.h"
#include "services/api/journal/operation.h"

struct rpc_call;

/* Emptying a node. */

struct drain_order {
    const char *node_id;
    bool until_restart; /* of its vm service, or for the local node of the api */
    bool suspend_only;  /* as in NodeRef */
};

int drain_run(struct rpc_call *call, const struct drain_order *order,
              Berth__V1__DrainNodeResponse *reply, struct error *err);

/* Takes a sandbox off a node, if it is still there. Only drain_run() starts it. */
extern const struct operation_kind evacuate_operation;
