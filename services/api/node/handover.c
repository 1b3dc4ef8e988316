#include "services/api/node/handover.h"

#include "berth/v1/volume.pb-c.h"
#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/reaper.h"
#include "services/api/node/roster.h"
#include "services/api/parallel.h"

#define STALE_NOMINEES_MAX 8

/* Returns 1 and the size of the machine's disk, or 0. */
static int take(const struct operation *operation, const struct machine_plan *plan,
                struct machine *out, uint64_t *out_disk_bytes, struct error *err)
{
    struct api *api = operation->api;
    AUTO(arena_free) struct arena arena = {0};
    for (int i = 0; i < STALE_NOMINEES_MAX && roster_pop(api, plan->snapshot_id, out->id); i++) {
        struct db_rows rows;
        int count =
            db_query(api->db,
                     "SELECT node, number, (SELECT disk_bytes FROM snapshots WHERE id = $2)"
                     " FROM claim_machine($1, $2, own_operation($3, $6), $4, $5)"
                     " WHERE node IS NOT NULL",
                     DB_ARGS(DB_TEXT(out->id), DB_TEXT(plan->snapshot_id), DB_TEXT(operation->id),
                             DB_TEXT(plan->sandbox_id), DB_INT(plan->shape.memory_bytes),
                             DB_INT(operation_owner(operation))),
                     &arena, &rows, err);
        if (count > 0) {
            TEXT_COPY(out->node_id, db_text(&rows, 0, 0));
            out->voucher = (uint64_t)db_int(&rows, 0, 1);
            *out_disk_bytes = (uint64_t)db_int(&rows, 0, 2);
        }
        if (count != 0)
            return count;
    }
    return 0;
}

struct handover {
    const struct api *api;
    const struct assignment *assignment;
    const struct machine *machine;
    uint64_t grown_bytes;
};

static int give_identity(const struct handover *handover, struct error *err)
{
    const struct machine *machine = handover->machine;
    Berth__V1__GrowDiskRequest grow = BERTH__V1__GROW_DISK_REQUEST__INIT;
    grow.disk_id = (char *)machine->id;
    grow.size_bytes = handover->grown_bytes;
    if (grow.size_bytes && node_call(handover->api, machine->node_id, NODE_VOLUME, "GrowDisk",
                                     &grow.base, NULL, NULL, err) < 0)
        return -1;
    return machine_identify(handover->api, machine, handover->assignment->identity, grow.size_bytes,
                            err);
}

static int give_part(void *context, size_t index, struct error *err)
{
    const struct handover *handover = context;
    return index == 0 ? give_identity(handover, err)
                      : machine_connect(handover->api, handover->machine,
                                        handover->assignment->network, err);
}

static int assign(const struct operation *operation, const struct machine_plan *plan,
                  const struct machine *machine, uint64_t grown_bytes, struct error *err)
{
    struct handover handover = {operation->api, &plan->assignment, machine, grown_bytes};
    struct error cause;
    if (parallel_run(2, 2, give_part, &handover, &cause) == 0)
        return 1;
    log_warn("pooled machine %s is of no use: %s", machine->id, cause.message);
    return reaper_discard(operation, machine, err);
}

int handover_finish(const struct operation *operation, const struct machine_plan *plan,
                    const struct machine *machine, struct error *err)
{
    return assign(operation, plan, machine, 0, err);
}

int handover_claim(const struct operation *operation, const struct machine_plan *plan,
                   struct machine *out, struct error *err)
{
    /* Drives are given to a VM as it starts. */
    if (plan->drives.count > 0)
        return 0;
    if (operation->interrupted && reaper_stop_remains(operation->api, plan->sandbox_id, err) < 0)
        return -1;
    uint64_t disk_bytes = 0;
    int taken = take(operation, plan, out, &disk_bytes, err);
    if (taken <= 0)
        return taken;
    if (operation_step(operation, "claimed", err) < 0)
        return -1;
    return assign(operation, plan, out,
                  plan->shape.disk_bytes > disk_bytes ? plan->shape.disk_bytes : 0, err);
}
