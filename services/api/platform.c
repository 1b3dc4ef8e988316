#include "services/api/platform.h"

#include "berth/v1/api.pb-c.h"
#include "lib/db/db.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/intercept.h"
#include "services/api/node/drain.h"
#include "services/api/node/failover.h"
#include "services/api/node/local.h"
#include "services/api/node/warm_pool.h"
#include "services/api/tenancy/auth.h"
#include "services/api/worker.h"

#define NODE_STATE(name) BERTH__V1__NODE__STATE__STATE_##name

// clang-format off
#define SELECT_NODES \
    "SELECT n.id, host, capacity_bytes, dead, silent_at <= now(), drain IS NOT NULL, trouble," \
    " used, placed, pooled, busy, fingerprint IN" \
    " (SELECT fingerprint FROM pools JOIN snapshots ON id = base_id WHERE is_default)," \
    " (SELECT max(progress) FROM operations WHERE state = 'running' AND kind = 'base')" \
    " FROM nodes n LEFT JOIN (SELECT node_id," \
    " sum(memory_bytes) FILTER (WHERE state = 'placed') AS used," \
    " count(*) FILTER (WHERE state = 'placed') AS placed," \
    " count(*) FILTER (WHERE state = 'pooled') AS pooled," \
    " count(*) FILTER (WHERE state IN ('preparing', 'placed')) AS busy" \
    " FROM machines GROUP BY node_id) AS load ON node_id = n.id"
enum {
    ID, HOST, CAPACITY_BYTES, IS_DEAD, IS_SILENT, IS_DRAINING, TROUBLE,
    USED_BYTES, SANDBOXES, WARM, BUSY, HAS_BASE, BASE_PROGRESS,
};
// clang-format on

static void describe_readiness(struct api *api, const struct db_rows *rows, int row,
                               Berth__V1__Node *node)
{
    struct error failure;
    bool pools_are_ready = warm_pool_is_ready(api->pool, &failure);
    bool is_local = text_equal(node->id, NODE_LOCAL);
    if (is_local && local_node_is_awaited(api->local)) {
        node->progress = "waiting for the vm service";
    } else if (failure.kind != ERROR_NONE) {
        node->failing = true;
        node->progress = arena_strdup(rows->arena, failure.message);
    } else if (!is_local && *db_text(rows, row, TROUBLE)) {
        node->failing = true;
        node->progress = db_text(rows, row, TROUBLE);
    } else {
        node->ready = pools_are_ready && db_bool(rows, row, HAS_BASE);
        node->progress = db_text(rows, row, BASE_PROGRESS);
        if (!node->ready && !*node->progress)
            node->progress = "filling the warm pool";
    }
}

static void describe(struct api *api, const struct db_rows *rows, int row, Berth__V1__Node *node)
{
    node->id = db_text(rows, row, ID);
    node->memory_capacity_bytes = (uint64_t)db_int(rows, row, CAPACITY_BYTES);
    node->memory_used_bytes = (uint64_t)db_int(rows, row, USED_BYTES);
    node->sandboxes = (uint32_t)db_int(rows, row, SANDBOXES);
    node->warm = (uint32_t)db_int(rows, row, WARM);
    const Berth__V1__Host *host = db_message(rows, row, HOST, &berth__v1__host__descriptor);
    if (host) {
        node->vmm = host->vmm;
        node->vmm_reason = host->reason;
        node->emulated = host->emulated;
        node->cpus = host->cpus;
    }

    if (db_bool(rows, row, IS_DEAD)) {
        node->state = NODE_STATE(DEAD);
        node->progress = "its heartbeats stopped, and its sandboxes have failed";
    } else if (db_bool(rows, row, IS_SILENT)) {
        node->state = NODE_STATE(SILENT);
        node->progress = "its heartbeats have stopped";
    } else if (db_bool(rows, row, IS_DRAINING)) {
        bool is_busy = db_int(rows, row, BUSY) > 0;
        node->state = is_busy ? NODE_STATE(DRAINING) : NODE_STATE(DRAINED);
        node->progress = is_busy ? "draining" : "drained";
    } else {
        node->state = NODE_STATE(UP);
        describe_readiness(api, rows, row, node);
    }
}

static int list_nodes(struct rpc_call *call, const Berth__V1__Empty *request,
                      Berth__V1__ListNodesResponse *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_rows rows;
    if (db_query(api->db, SELECT_NODES " ORDER BY n.id <> $1, n.id", DB_ARGS(DB_TEXT(NODE_LOCAL)),
                 arena, &rows, err) < 0)
        return -1;
    reply->nodes = arena_messages(arena, &berth__v1__node__descriptor, rows.count);
    if (!reply->nodes)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++)
        describe(api, &rows, row, reply->nodes[reply->n_nodes++]);
    return 0;
}

static int require_operator(const struct rpc_call *call, const char *action, struct error *err)
{
    return auth_require(call, BERTH__V1__KEY__ROLE__ROLE_OPERATOR, action, err);
}

static int drain_node(struct rpc_call *call, const Berth__V1__NodeRef *request,
                      Berth__V1__DrainNodeResponse *reply, struct error *err)
{
    const struct drain_order order = {.node_id = request->node_id,
                                      .until_restart = text_equal(request->node_id, NODE_LOCAL),
                                      .suspend_only = request->suspend_only};
    if (require_operator(call, "drain a node", err) < 0)
        return -1;
    return drain_run(call, &order, reply, err);
}

static int undrain_node(struct rpc_call *call, const Berth__V1__NodeName *request,
                        Berth__V1__Empty *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    if (require_operator(call, "undrain a node", err) < 0)
        return -1;
    int count = db_execute(api->db, "UPDATE nodes SET drain = NULL WHERE id = $1",
                           DB_ARGS(DB_TEXT(request->node_id)), err);
    if (count <= 0)
        return count < 0 ? -1 : node_not_found(request->node_id, err);
    worker_nudge(api->workers[WORKER_POOL]);
    return 0;
}

static int remove_node(struct rpc_call *call, const Berth__V1__NodeName *request,
                       Berth__V1__Empty *reply, struct error *err)
{
    if (require_operator(call, "remove a node", err) < 0)
        return -1;
    return failover_remove_node(rpc_call_context(call), request->node_id, err);
}

const struct rpc_service platform_service = {
    .descriptor = &berth__v1__platform_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("ListNodes", list_nodes),
            RPC_UNARY("DrainNode", drain_node, .flags = API_CHANGE),
            RPC_UNARY("UndrainNode", undrain_node, .flags = API_CHANGE),
            RPC_UNARY("RemoveNode", remove_node, .flags = API_CHANGE),
            {0},
        },
};
