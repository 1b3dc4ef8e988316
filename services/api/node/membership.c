#include "services/api/node/membership.h"

#include <string.h>

#include "berth/v1/membership.pb-c.h"
#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/rpc/role.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/drain.h"
#include "services/api/node/failover.h"
#include "services/api/node/placement.h"
#include "services/api/worker.h"

#define TARGET_MAX 261
#define HOST_PACKED_MAX 4096
#define CPUS_MAX 65536
#define BYTES_MAX (1024 * TIB)

/* Which roles may call at all is in lib/rpc/access.c. */
static int identify(const struct rpc_call *call, const char **out_node_id, struct error *err)
{
    const struct rpc_identity *peer = rpc_call_peer(call);
    if (!peer)
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "a node must call over TCP, with its certificate");
    if (strlen(peer->name) >= ID_SIZE || text_equal(peer->name, NODE_LOCAL))
        return error_set(err, ERROR_INVALID,
                         "a node's id has at most %d characters, and is not \"" NODE_LOCAL "\"",
                         ID_SIZE - 1);
    *out_node_id = peer->name;
    return 0;
}

/* Whatever answers at a TCP address must prove that it is this node. A socket would not. */
static int check_target(const char *field, const char *target, struct error *err)
{
    size_t length = strspn(target, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789.-_:[]");
    if (target[length] || length > TARGET_MAX || !strchr(target, ':') ||
        text_after(target, "unix:"))
        return error_set(err, ERROR_INVALID, "%s must be HOST:PORT, not \"%.64s\"", field, target);
    return 0;
}

static int check_heartbeat(const Berth__V1__HeartbeatRequest *request, struct error *err)
{
    const Berth__V1__Host *host = request->host;
    if (id_check(request->instance, "instance", err) < 0 ||
        check_target("vm_target", request->vm_target, err) < 0 ||
        check_target("network_target", request->network_target, err) < 0 ||
        check_target("volume_target", request->volume_target, err) < 0)
        return -1;
    if (!host || protobuf_c_message_get_packed_size(&host->base) > HOST_PACKED_MAX ||
        host->cpus > CPUS_MAX || host->memory_bytes > BYTES_MAX ||
        request->capacity_bytes > BYTES_MAX)
        return error_set(err, ERROR_INVALID, "the host's description is missing, or too large");
    return id_check(host->fingerprint, "host.fingerprint", err);
}

static int heartbeat(struct rpc_call *call, const Berth__V1__HeartbeatRequest *request,
                     Berth__V1__HeartbeatResponse *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    const char *node_id;
    if (identify(call, &node_id, err) < 0 || check_heartbeat(request, err) < 0)
        return -1;

    const struct node_timing *timing = failover_timing(api->failover);
    const Berth__V1__Host *host = request->host;
    uint64_t capacity =
        placement_capacity(api->placement, host->memory_bytes, request->capacity_bytes);
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT hear_node($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,"
                 " $15)",
                 DB_ARGS(DB_TEXT(node_id), DB_TEXT(request->instance), DB_INT(request->epoch),
                         DB_BOOL(request->restarted), DB_BOOL(request->wants_inspection),
                         DB_TEXT(request->vm_target), DB_TEXT(request->network_target),
                         DB_TEXT(request->volume_target), DB_MESSAGE(host),
                         DB_TEXT(host->fingerprint), DB_INT(host->cpus), DB_INT(host->memory_bytes),
                         DB_INT(capacity), DB_INT(timing->silent_ms), DB_INT(timing->fail_ms)),
                 rpc_call_arena(call), &rows, err) < 0)
        return -1;
    if (db_is_null(&rows, 0, 0))
        return error_set(err, ERROR_PRECONDITION,
                         "another machine is node \"%s\", until its lease ends", node_id);

    reply->epoch = (uint64_t)db_int(&rows, 0, 0);
    if (reply->epoch != request->epoch)
        return 0;
    reply->beat_ms = (uint64_t)timing->beat_ms;
    reply->pause_ms = (uint64_t)timing->pause_ms;
    reply->stop_ms = (uint64_t)timing->stop_ms;
    if (request->restarted)
        log_info("node \"%s\" has joined, at %s", node_id, request->vm_target);
    if (request->restarted || request->wants_inspection)
        worker_nudge(api->workers[WORKER_INSPECTOR]);
    return 0;
}

static int leave(struct rpc_call *call, const Berth__V1__Empty *request,
                 Berth__V1__DrainNodeResponse *reply, struct error *err)
{
    struct drain_order order = {.until_restart = true};
    if (identify(call, &order.node_id, err) < 0)
        return -1;
    return drain_run(call, &order, reply, err);
}

const struct rpc_service membership_service = {
    .descriptor = &berth__v1__membership_service__descriptor,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("Heartbeat", heartbeat),
            RPC_UNARY("Leave", leave),
            {0},
        },
};
