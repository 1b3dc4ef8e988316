#include "services/api/sandbox/service.h"

#include "lib/text/text.h"
#include "services/api/intercept.h"
#include "services/api/journal/idempotency.h"
#include "services/api/journal/journal.h"
#include "services/api/journal/ledger.h"
#include "services/api/sandbox/admission.h"
#include "services/api/sandbox/checkpoint.h"
#include "services/api/sandbox/events.h"
#include "services/api/sandbox/fork.h"
#include "services/api/sandbox/policy.h"
#include "services/api/sandbox/sleep.h"
#include "services/api/sandbox/timers.h"
#include "services/api/sandbox/wake.h"

static int get_sandbox(struct rpc_call *call, const Berth__V1__SandboxRef *request,
                       Berth__V1__Sandbox *reply, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_find(call, request->sandbox_id, &sandbox, err) < 0)
        return -1;
    *reply = *sandbox.view;
    return 0;
}

static int get_policy(struct rpc_call *call, const Berth__V1__SandboxRef *request,
                      Berth__V1__Policy *reply, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_find(call, request->sandbox_id, &sandbox, err) < 0)
        return -1;
    *reply = *sandbox.view->policy;
    return 0;
}

static int serve(struct rpc_call *call, const struct operation_kind *kind, const char *sandbox_id,
                 const ProtobufCMessage *request, ProtobufCMessage *reply, struct error *err)
{
    const struct journal_order order = {.kind = kind, .sandbox_id = sandbox_id, .request = request};
    return journal_serve(call, &order, reply, err);
}

static int delete_sandbox(struct rpc_call *call, const Berth__V1__SandboxRef *request,
                          ProtobufCMessage *reply, struct error *err)
{
    return serve(call, &delete_operation, request->sandbox_id, NULL, reply, err);
}

static int pause_sandbox(struct rpc_call *call, const Berth__V1__SandboxRef *request,
                         ProtobufCMessage *reply, struct error *err)
{
    return serve(call, &pause_operation, request->sandbox_id, NULL, reply, err);
}

static int suspend_sandbox(struct rpc_call *call, const Berth__V1__SandboxRef *request,
                           ProtobufCMessage *reply, struct error *err)
{
    return serve(call, &suspend_operation, request->sandbox_id, NULL, reply, err);
}

static int checkpoint_sandbox(struct rpc_call *call, const Berth__V1__SandboxRef *request,
                              ProtobufCMessage *reply, struct error *err)
{
    return serve(call, &checkpoint_operation, request->sandbox_id, NULL, reply, err);
}

static int wake_sandbox(struct rpc_call *call, const Berth__V1__WakeSandboxRequest *request,
                        ProtobufCMessage *reply, struct error *err)
{
    return serve(call, &wake_operation, request->sandbox_id, &request->base, reply, err);
}

static int rollback_sandbox(struct rpc_call *call, const Berth__V1__RollbackSandboxRequest *request,
                            ProtobufCMessage *reply, struct error *err)
{
    if (!*request->checkpoint_id)
        return error_set(err, ERROR_INVALID, "checkpoint_id is required");
    return serve(call, &rollback_operation, request->sandbox_id, &request->base, reply, err);
}

/* No operation has this id, since ids have no hyphen. */
#define BY_KEY "by-key"

static int get_operation(struct rpc_call *call, const Berth__V1__OperationRef *request,
                         Berth__V1__Operation *reply, struct error *err)
{
    if (!text_equal(request->operation_id, BY_KEY))
        return ledger_get(call, request, reply, err);
    char id[ID_SIZE];
    if (!idempotency_token(call, id))
        return error_set(err, ERROR_INVALID,
                         "the operation_id \"" BY_KEY "\" needs an Idempotency-Key");
    Berth__V1__OperationRef keyed = BERTH__V1__OPERATION_REF__INIT;
    keyed.operation_id = arena_strdup(rpc_call_arena(call), id);
    return keyed.operation_id ? ledger_get(call, &keyed, reply, err) : error_no_memory(err);
}

const struct rpc_service sandbox_service = {
    .descriptor = &berth__v1__sandbox_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("CreateSandbox", admission_serve, .flags = API_REPEATABLE),
            RPC_UNARY("GetSandbox", get_sandbox),
            RPC_UNARY("ListSandboxes", sandbox_list),
            RPC_UNARY("UpdateSandbox", timers_update, .flags = API_CHANGE),
            RPC_UNARY("DeleteSandbox", delete_sandbox, .flags = API_REPEATABLE),
            RPC_UNARY("PauseSandbox", pause_sandbox, .flags = API_REPEATABLE),
            RPC_UNARY("SuspendSandbox", suspend_sandbox, .flags = API_REPEATABLE),
            RPC_UNARY("WakeSandbox", wake_sandbox, .flags = API_REPEATABLE),
            RPC_UNARY("CheckpointSandbox", checkpoint_sandbox, .flags = API_REPEATABLE),
            RPC_UNARY("RollbackSandbox", rollback_sandbox, .flags = API_REPEATABLE),
            RPC_UNARY("ForkSandbox", fork_serve, .flags = API_REPEATABLE),
            RPC_SERVER_STREAM("WatchSandbox", events_watch),
            RPC_UNARY("GetPolicy", get_policy),
            RPC_UNARY("SetPolicy", policy_serve, .flags = API_REPEATABLE),
            RPC_UNARY("GetCheckpoint", checkpoint_get),
            RPC_UNARY("ListCheckpoints", checkpoint_list),
            RPC_UNARY("DeleteCheckpoint", checkpoint_delete, .flags = API_CHANGE),
            RPC_UNARY("GetOperation", get_operation),
            {0},
        },
};
