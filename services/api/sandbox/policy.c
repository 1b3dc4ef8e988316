#include "services/api/sandbox/policy.h"

#include "lib/policy/policy.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/journal/idempotency.h"
#include "services/api/journal/journal.h"
#include "services/api/parallel.h"
#include "services/api/sandbox/mend.h"
#include "services/api/sandbox/refresh.h"
#include "services/api/tenancy/auth.h"
#include "services/api/vault/grants.h"

#define PUSH_WIDTH 8

static struct grants_sandbox owner_of(const struct rpc_call *call, const char *sandbox_id)
{
    const struct principal *principal = auth_principal(call);
    return (struct grants_sandbox){principal->org_id, principal->project_id, sandbox_id};
}

int policy_admit(struct rpc_call *call, const char *sandbox_id, const Berth__V1__Policy *policy,
                 struct error *err)
{
    Berth__V1__Grants *grants;
    if (policy_check(policy, err) < 0)
        return -1;
    return grants_resolve(rpc_call_context(call), owner_of(call, sandbox_id), policy,
                          rpc_call_arena(call), &grants, err);
}

void policy_record(struct rpc_call *call, const char *sandbox_id, const Berth__V1__Policy *policy)
{
    struct api *api = rpc_call_context(call);
    char operation_id[ID_SIZE];
    struct db_rows rows;
    struct error ignored;
    if (idempotency_token(call, operation_id) &&
        db_query(api->db,
                 "UPDATE operations SET audited = true"
                 " WHERE id = $1 AND NOT audited AND state <> 'failed' RETURNING sandbox_id",
                 DB_ARGS(DB_TEXT(operation_id)), rpc_call_arena(call), &rows, &ignored) == 0) {
        if (rows.count == 0)
            return;
        sandbox_id = db_text(&rows, 0, 0);
    }
    grants_record_policy(api, owner_of(call, sandbox_id), auth_principal(call)->key_id, policy);
}

int policy_serve(struct rpc_call *call, const Berth__V1__SetPolicyRequest *request,
                 Berth__V1__Policy *reply, struct error *err)
{
    const Berth__V1__Policy policy = POLICY_OF(request);
    const struct journal_order order = {
        .kind = &policy_operation, .sandbox_id = request->sandbox_id, .request = &policy.base};
    struct sandbox sandbox;
    if (sandbox_find(call, request->sandbox_id, &sandbox, err) < 0 ||
        policy_admit(call, request->sandbox_id, &policy, err) < 0 ||
        journal_serve(call, &order, &reply->base, err) < 0)
        return -1;
    policy_record(call, request->sandbox_id, &policy);
    return 0;
}

/* The gateway has it before the call is acknowledged, and an undo sends the old one again. */
static int run_policy(struct operation *operation, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    Berth__V1__Policy *policy = (Berth__V1__Policy *)operation->request;
    bool placeholders_may_change = policy->n_secrets + sandbox.view->policy->n_secrets > 0;
    sandbox.view->policy = policy;

    if (sandbox_has_vm(&sandbox) && mend_rules(operation, &sandbox, err) < 0)
        return -1;
    if (placeholders_may_change && sandbox.view->state == SANDBOX_RUNNING)
        refresh_identity(operation, &sandbox);

    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0 ||
        db_execute(transaction, "UPDATE sandboxes SET policy = $2 WHERE id = $1",
                   DB_ARGS(DB_TEXT(operation->sandbox_id), DB_MESSAGE(policy)), err) < 0)
        return -1;
    return operation_succeed(operation, &transaction, &policy->base, err);
}

const struct operation_kind policy_operation = {
    .name = "policy",
    .request_type = &berth__v1__policy__descriptor,
    .result_type = &berth__v1__policy__descriptor,
    .run = run_policy,
    .undo = mend_undo,
};

struct push {
    struct api *api;
    struct db_rows sandboxes;
};

static int push_one(void *context, size_t index, struct error *err)
{
    const struct push *push = context;
    const struct journal_order order = {.kind = &mend_operation,
                                        .sandbox_id = db_text(&push->sandboxes, (int)index, 0)};
    if (journal_run(push->api, &order, err) == 0 || err->kind == ERROR_NOT_FOUND)
        return 0;
    return error_wrap(err, "the change is saved, but has not yet reached sandbox %s",
                      order.sandbox_id);
}

int policy_push_changed(struct api *api, const char *org_id, const char *project_id,
                        const char *sandbox_id, struct error *err)
{
    /* One that is being created or woken may already have read what was there before. */
    AUTO(arena_free) struct arena arena = {0};
    struct push push = {.api = api};
    if (db_query(api->db,
                 "UPDATE sandboxes SET stale = true"
                 " WHERE (state IN ('running', 'paused') OR operation_id IS NOT NULL)"
                 " AND live_project_id IN"
                 " (SELECT id FROM projects WHERE org_id = $1 AND id = coalesce($2, id))"
                 " AND id = coalesce($3, id) RETURNING id",
                 DB_ARGS(DB_TEXT(org_id), DB_TEXT(project_id), DB_TEXT(sandbox_id)), &arena,
                 &push.sandboxes, err) < 0)
        return -1;
    return parallel_run((size_t)push.sandboxes.count, PUSH_WIDTH, push_one, &push, err);
}
