#include "services/api/node/reaper.h"

#include "berth/v1/vm.pb-c.h"
#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/node/machine.h"
#include "services/api/node/voucher.h"
#include "services/api/parallel.h"

#define REAP_WIDTH 8
#define DISCARD_TIMEOUT_MS 10000

// clang-format off
#define SELECT_MACHINES \
    "SELECT m.id, node_id, sandbox_id, voucher, state = 'doomed', dead, silent_at <= now()," \
    " EXISTS (SELECT FROM drives WHERE machine_id = m.id)" \
    " FROM machines m JOIN nodes n ON n.id = node_id"
enum { ID, NODE_ID, SANDBOX_ID, VOUCHER, IS_DOOMED, NODE_IS_DEAD, NODE_IS_SILENT, HAS_DRIVES };
// clang-format on

struct harvest {
    const struct api *api;
    struct db_rows rows;
};

static struct machine machine_at(const struct db_rows *rows, int row)
{
    struct machine machine = machine_named(db_text(rows, row, ID), db_text(rows, row, NODE_ID));
    machine.voucher = (uint64_t)db_int(rows, row, VOUCHER);
    return machine;
}

/* A dead node ends its VMs before it comes back, and the inspector then removes the rest. */
static int reap_one(void *context, size_t index, struct error *err)
{
    const struct harvest *harvest = context;
    const struct api *api = harvest->api;
    const struct db_rows *rows = &harvest->rows;
    int row = (int)index;
    const struct machine machine = machine_at(rows, row);
    bool is_dead = db_bool(rows, row, NODE_IS_DEAD);
    bool goes = db_bool(rows, row, IS_DOOMED) && (is_dead || !db_bool(rows, row, NODE_IS_SILENT));

    if (goes && !is_dead &&
        (machine_dismantle(api, &machine, false, err) < 0 ||
         (db_bool(rows, row, HAS_DRIVES) && drives_remove(api, &machine, err) < 0)))
        return -1;
    if (machine.voucher && voucher_revoke(api, &machine, db_text(rows, row, SANDBOX_ID), err) < 0)
        return -1;
    return db_execute(api->db,
                      goes ? "DELETE FROM machines WHERE id = $1"
                           : "UPDATE machines SET voucher = NULL WHERE id = $1",
                      DB_ARGS(DB_TEXT(machine.id)), err);
}

static int reap(const struct api *api, const char *sql, const struct db_value *args,
                struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct harvest harvest = {.api = api};
    if (db_query(api->db, sql, args, &arena, &harvest.rows, err) < 0)
        return -1;
    return parallel_run((size_t)harvest.rows.count, REAP_WIDTH, reap_one, &harvest, err);
}

int reaper_run(struct api *api, struct error *err)
{
    return reap(api,
                SELECT_MACHINES " WHERE state IN ('doomed', 'stopped') AND (voucher IS NOT NULL"
                                " OR state = 'doomed' AND (dead OR silent_at > now()))",
                NULL, err);
}

int reaper_clear_operation(const struct api *api, const char *operation_id, struct error *err)
{
    return reap(api, SELECT_MACHINES " WHERE state = 'doomed' AND operation_id = $1",
                DB_ARGS(DB_TEXT(operation_id)), err);
}

int reaper_clear_node(const struct api *api, const char *node_id, struct error *err)
{
    return reap(api, SELECT_MACHINES " WHERE state = 'doomed' AND node_id = $1",
                DB_ARGS(DB_TEXT(node_id)), err);
}

int reaper_stop_remains(const struct api *api, const char *sandbox_id, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 SELECT_MACHINES " WHERE sandbox_id = $1 AND state = 'doomed' AND NOT dead",
                 DB_ARGS(DB_TEXT(sandbox_id)), &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        const struct machine machine = machine_at(&rows, row);
        if (machine_tell(api, "Destroy", &machine, err) < 0)
            return error_wrap(err, "sandbox %s may still run on node \"%s\"", sandbox_id,
                              machine.node_id);
    }
    return 0;
}

int reaper_discard(const struct operation *operation, const struct machine *machine,
                   struct error *err)
{
    /* The row goes first, since a replica that has taken over may have put this VM to use. */
    if (db_execute(operation->api->db,
                   "WITH freed AS (UPDATE sandboxes SET machine_id = NULL, node_id = NULL"
                   " WHERE machine_id = $1)"
                   " UPDATE machines SET state = 'doomed', operation_id = own_operation($2, $3)"
                   " WHERE id = $1",
                   DB_ARGS(DB_TEXT(machine->id), DB_TEXT(operation->id),
                           DB_INT(operation_owner(operation))),
                   err) < 0)
        return -1;

    Berth__V1__VmRef request = BERTH__V1__VM_REF__INIT;
    request.vm_id = (char *)machine->id;
    const struct rpc_options options = {.timeout_ms = DISCARD_TIMEOUT_MS};
    struct rpc_stub stub;
    struct error failure;
    if (node_stub(operation->api, machine->node_id, NODE_VM, &stub, &failure) < 0 ||
        rpc_unary(stub, "Destroy", &request.base, &options, NULL, NULL, &failure) < 0)
        log_warn("machine %s is left to the reaper: %s", machine->id, failure.message);
    return 0;
}
