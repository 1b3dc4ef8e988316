#include "services/api/node/capture.h"

#include "berth/v1/vm.pb-c.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/machine.h"
#include "services/api/node/snapshot.h"
#include "services/api/volume/drive_capture.h"

struct work {
    struct operation *operation;
    const struct capture_plan *plan;
    struct capture *result;
    char node_id[ID_SIZE];

    Berth__V1__StoredSnapshot snapshot;
    Berth__V1__StoreSnapshotRequest store;
    const char *family_id;
    char *memory_from;
    struct drive_captures drives;
};

static int ask_volume(const struct work *work, const char *method, const ProtobufCMessage *request,
                      void *out_reply, struct error *err)
{
    struct operation *operation = work->operation;
    return node_call_long(operation->api, work->node_id, NODE_VOLUME, method, request,
                          out_reply ? &operation->arena : NULL, out_reply, err);
}

/* Finds what the new snapshot will be compared with: the machine's latest. */
static int find_ancestors(struct work *work, struct error *err)
{
    struct api *api = work->operation->api;
    struct arena *arena = &work->operation->arena;
    struct db_rows rows;
    if (db_query(api->db, "SELECT latest_id, latest_has_its_memory FROM machines WHERE id = $1",
                 DB_ARGS(DB_TEXT(work->plan->machine->id)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_INTERNAL, "machine %s is gone", work->plan->machine->id);

    struct snapshot_chain latest;
    if (snapshot_fetch(api, work->node_id, db_text(&rows, 0, 0), arena, &latest, err) < 0)
        return -1;
    Berth__V1__StoredSnapshot **last = &latest.links[latest.count - 1];
    work->store.foundation = latest.shared ? last[0] : last[-1];
    if (!latest.shared && !work->plan->aside) {
        work->store.previous = last[0];
        work->family_id = latest.family_id;
    }
    if (db_bool(&rows, 0, 1) && work->plan->mode != CAPTURE_DISK_ONLY)
        work->memory_from = last[0]->snapshot_id;
    return 0;
}

static int announce(struct work *work, struct error *err)
{
    struct operation *operation = work->operation;
    const struct capture_plan *plan = work->plan;
    work->snapshot.prefix = arena_printf(&operation->arena, "%s/%s/%s", plan->project_id,
                                         plan->place, work->snapshot.snapshot_id);
    if (!work->snapshot.prefix)
        return error_no_memory(err);
    if (snapshot_key(operation->api, plan->project_id, &operation->arena, &work->snapshot.data_key,
                     err) < 0)
        return -1;

    const Berth__V1__StoredSnapshot *foundation = work->store.foundation;
    return db_execute(
        operation->api->db,
        "WITH cached AS (INSERT INTO cached_snapshots VALUES ($1, $12))"
        " INSERT INTO snapshots (id, project_id, shared_name, foundation_id, family_id, prefix,"
        " operation_id, has_memory, cpus, memory_bytes, disk_bytes, fingerprint)"
        " VALUES ($1, $2, $3, $4, $5, $6, own_operation($7, $13), $8, $9, $10, $11,"
        " (SELECT fingerprint FROM nodes WHERE id = $12 AND $8))",
        DB_ARGS(DB_TEXT(work->snapshot.snapshot_id), DB_TEXT(plan->project_id),
                DB_TEXT(plan->shared_name), DB_TEXT(foundation ? foundation->snapshot_id : NULL),
                DB_TEXT(work->family_id), DB_TEXT(work->snapshot.prefix), DB_TEXT(operation->id),
                DB_BOOL(plan->mode != CAPTURE_DISK_ONLY), DB_INT(plan->shape.cpus),
                DB_INT(plan->shape.memory_bytes), DB_INT(plan->shape.disk_bytes),
                DB_TEXT(work->node_id), DB_INT(operation_owner(operation))),
        err);
}

static int import_image(struct work *work, struct error *err)
{
    if (work->plan->extract) {
        Berth__V1__ExtractImageRequest pieces = *work->plan->extract;
        pieces.snapshot_id = work->snapshot.snapshot_id;
        pieces.disk_id = (char *)work->plan->machine->id;
        return ask_volume(work, "ExtractImage", &pieces.base, NULL, err);
    }
    Berth__V1__ImportImageRequest request = BERTH__V1__IMPORT_IMAGE_REQUEST__INIT;
    request.snapshot_id = work->snapshot.snapshot_id;
    request.file = (char *)work->plan->image_file;
    return ask_volume(work, "ImportImage", &request.base, NULL, err);
}

static int copy_disk(struct work *work, Berth__V1__Snapshot **out, struct error *err)
{
    Berth__V1__CreateSnapshotRequest request = BERTH__V1__CREATE_SNAPSHOT_REQUEST__INIT;
    request.snapshot_id = work->snapshot.snapshot_id;
    request.disk_id = (char *)work->plan->machine->id;
    request.memory_from_snapshot_id = work->memory_from;
    return ask_volume(work, "CreateSnapshot", &request.base, out, err);
}

static int copy_vm(struct work *work, struct error *err)
{
    struct operation *operation = work->operation;
    const struct machine *machine = work->plan->machine;
    if ((work->plan->has_drives && drive_captures_announce(operation, work->plan->project_id,
                                                           machine, &work->drives, err) < 0) ||
        machine_pause(operation->api, machine, true, err) < 0)
        return -1;

    int64_t paused_at = clock_now_ms();
    Berth__V1__Snapshot *folder;
    if (operation_step(operation, "paused", err) < 0 || copy_disk(work, &folder, err) < 0 ||
        drive_captures_copy(operation, &work->drives, err) < 0)
        return -1;
    Berth__V1__CaptureVmRequest request = BERTH__V1__CAPTURE_VM_REQUEST__INIT;
    request.vm_id = (char *)machine->id;
    request.snapshot_path = folder->path;
    if (node_call_long(operation->api, work->node_id, NODE_VM, "Capture", &request.base, NULL, NULL,
                       err) < 0 ||
        operation_step(operation, "captured", err) < 0)
        return -1;
    if (work->plan->mode == CAPTURE_AND_RESUME &&
        machine_tell(operation->api, "Resume", machine, err) < 0)
        return -1;
    work->result->paused_ms = (uint64_t)(clock_now_ms() - paused_at);
    return 0;
}

static int copy_disk_alone(struct work *work, struct error *err)
{
    const struct api *api = work->operation->api;
    const struct capture_plan *plan = work->plan;
    Berth__V1__Snapshot *folder;
    if ((plan->aside && machine_pause(api, plan->machine, true, err) < 0) ||
        copy_disk(work, &folder, err) < 0)
        return -1;
    return plan->resume_aside ? machine_tell(api, "Resume", plan->machine, err) : 0;
}

static int copy_machine(struct work *work, struct error *err)
{
    if ((work->plan->mode == CAPTURE_DISK_ONLY ? copy_disk_alone(work, err) : copy_vm(work, err)) <
        0)
        return -1;
    Berth__V1__SnapshotRef request = BERTH__V1__SNAPSHOT_REF__INIT;
    request.snapshot_id = work->snapshot.snapshot_id;
    return ask_volume(work, "SealSnapshot", &request.base, NULL, err);
}

static bool is_of_machine(const struct capture_plan *plan)
{
    return plan->machine && !plan->extract;
}

/* The operation has held the sandbox since it read the epoch, so its lock is the fence. */
static int accept_snapshot(struct work *work, const Berth__V1__StoreSnapshotResponse *stored,
                           struct error *err)
{
    bool continues = is_of_machine(work->plan) && !work->plan->aside;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(work->operation, &transaction, err) < 0 ||
        snapshot_weigh(transaction, &work->snapshot, work->store.previous, stored, err) < 0 ||
        db_execute(transaction,
                   "WITH accepted AS (UPDATE snapshots SET digest = $2 WHERE id = $1)"
                   " UPDATE machines SET latest_id = $1, latest_has_its_memory = $4 WHERE id = $3",
                   DB_ARGS(DB_TEXT(work->snapshot.snapshot_id), DB_TEXT(stored->digest),
                           DB_TEXT(continues ? work->plan->machine->id : NULL),
                           DB_BOOL(work->plan->mode != CAPTURE_DISK_ONLY)),
                   err) < 0 ||
        drive_captures_accept(transaction, &work->drives, work->snapshot.snapshot_id, err) < 0)
        return -1;
    return db_commit(&transaction, err);
}

int capture_snapshot(struct operation *operation, const struct capture_plan *plan,
                     struct capture *out, struct error *err)
{
    *out = (struct capture){0};
    node_id_generate(out->snapshot_id);
    struct work work = {
        .operation = operation,
        .plan = plan,
        .result = out,
        .snapshot = BERTH__V1__STORED_SNAPSHOT__INIT,
        .store = BERTH__V1__STORE_SNAPSHOT_REQUEST__INIT,
        .family_id = out->snapshot_id,
    };
    work.snapshot.snapshot_id = out->snapshot_id;
    work.store.snapshot = &work.snapshot;

    if (plan->machine)
        TEXT_COPY(work.node_id, plan->machine->node_id);
    else if (directory_pick_node(operation->api, work.node_id, err) < 0)
        return -1;
    if ((is_of_machine(plan) && find_ancestors(&work, err) < 0) || announce(&work, err) < 0 ||
        (is_of_machine(plan) ? copy_machine(&work, err) : import_image(&work, err)) < 0)
        return -1;

    Berth__V1__StoreSnapshotResponse *stored;
    if (ask_volume(&work, "StoreSnapshot", &work.store.base, &stored, err) < 0 ||
        drive_captures_store(operation, &work.drives, err) < 0 ||
        operation_step(operation, "stored", err) < 0)
        return -1;
    out->stored_bytes = stored->stored_bytes;
    return accept_snapshot(&work, stored, err);
}
