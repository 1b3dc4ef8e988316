#include "services/api/volume/drive.h"

#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/node/machine.h"
#include "services/api/node/snapshot.h"

static int make_disk(const struct api *api, const char *node_id, char *id, const char *contents_id,
                     uint64_t size_bytes, struct arena *arena, Berth__V1__Disk **out,
                     struct error *err)
{
    if (!*contents_id) {
        Berth__V1__CreateBlankDiskRequest blank = BERTH__V1__CREATE_BLANK_DISK_REQUEST__INIT;
        blank.disk_id = id;
        blank.size_bytes = size_bytes;
        return node_call(api, node_id, NODE_VOLUME, "CreateBlankDisk", &blank.base, arena, out,
                         err);
    }
    Berth__V1__CreateDiskRequest request = BERTH__V1__CREATE_DISK_REQUEST__INIT;
    request.disk_id = id;
    request.snapshot_id = (char *)contents_id;
    request.size_bytes = size_bytes;
    return snapshot_clone(api, node_id, &request, arena, out, err) < 0 ? error_wrap(err, "a volume")
                                                                       : 0;
}

static int make_drive(const struct api *api, const char *node_id,
                      const Berth__V1__StartVmRequest *start, const struct drive_plan *plan,
                      struct arena *arena, Berth__V1__Drive *out, struct error *err)
{
    const char *contents_id =
        *start->snapshot_path && *plan->captured_id ? plan->captured_id : plan->contents_id;
    char id[ID_SIZE];
    node_id_generate(id);
    /* A helper that reads has no claim on its volume, which may have moved on since the plan. */
    struct db_rows rows;
    if (db_query(api->db,
                 "WITH latest AS (SELECT contents_id, size_bytes FROM volumes"
                 " WHERE id = $3 AND $6::bool)"
                 " INSERT INTO drives (id, machine_id, volume_id, read_only, contents_id) VALUES"
                 " ($1, $2, $3, $4, coalesce((SELECT contents_id FROM latest), nullif($5, '')))"
                 " RETURNING coalesce(contents_id, ''),"
                 " coalesce((SELECT size_bytes FROM latest), $7)",
                 DB_ARGS(DB_TEXT(id), DB_TEXT(start->vm_id), DB_TEXT(plan->volume_id),
                         DB_BOOL(plan->read_only), DB_TEXT(contents_id), DB_BOOL(plan->file_root),
                         DB_INT(plan->size_bytes)),
                 arena, &rows, err) < 0)
        return -1;
    Berth__V1__Disk *disk;
    if (make_disk(api, node_id, id, db_text(&rows, 0, 0), (uint64_t)db_int(&rows, 0, 1), arena,
                  &disk, err) < 0)
        return -1;

    out->disk_path = disk->path;
    if (!plan->path)
        return 0;
    out->mount = arena_message(arena, &berth__v1__drive_mount__descriptor);
    if (!out->mount)
        return error_no_memory(err);
    out->mount->path = (char *)plan->path;
    out->mount->read_only = plan->read_only;
    out->mount->file_root = plan->file_root;
    return 0;
}

int drives_make(const struct api *api, const struct machine *machine,
                const struct drive_plans *plans, struct arena *arena,
                Berth__V1__StartVmRequest *request, struct error *err)
{
    if (plans->count == 0)
        return 0;
    request->drives = arena_messages(arena, &berth__v1__drive__descriptor, plans->count);
    if (!request->drives)
        return error_no_memory(err);
    request->n_drives = plans->count;
    for (size_t slot = 0; slot < plans->count; slot++) {
        if (make_drive(api, machine->node_id, request, &plans->items[slot], arena,
                       request->drives[slot], err) < 0)
            return -1;
    }
    return 0;
}

int drives_remove(const struct api *api, const struct machine *machine, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db, "SELECT id FROM drives WHERE machine_id = $1",
                 DB_ARGS(DB_TEXT(machine->id)), &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        Berth__V1__DiskRef disk = BERTH__V1__DISK_REF__INIT;
        disk.disk_id = db_text(&rows, row, 0);
        if (node_call(api, machine->node_id, NODE_VOLUME, "DeleteDisk", &disk.base, NULL, NULL,
                      err) < 0)
            return -1;
    }
    return 0;
}

int drives_grow(const struct api *api, const struct machine *machine, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT d.id, size_bytes FROM drives d JOIN volumes v ON v.id = volume_id"
                 " WHERE machine_id = $1 AND NOT read_only",
                 DB_ARGS(DB_TEXT(machine->id)), &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        Berth__V1__GrowDiskRequest grow = BERTH__V1__GROW_DISK_REQUEST__INIT;
        grow.disk_id = db_text(&rows, row, 0);
        grow.size_bytes = (uint64_t)db_int(&rows, row, 1);
        if (node_call(api, machine->node_id, NODE_VOLUME, "GrowDisk", &grow.base, NULL, NULL, err) <
            0)
            return -1;
    }
    Berth__V1__VmRef vm = BERTH__V1__VM_REF__INIT;
    vm.vm_id = (char *)machine->id;
    return node_call_long(api, machine->node_id, NODE_VM, "GrowDrives", &vm.base, NULL, NULL, err);
}
