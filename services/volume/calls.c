#include "services/volume/calls.h"

#include <errno.h>
#include <string.h>

#include "berth/v1/volume.pb-c.h"
#include "lib/config/config.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/id.h"
#include "services/volume/archive/archive.h"
#include "services/volume/pool/disk.h"
#include "services/volume/pool/extract.h"
#include "services/volume/pool/snapshot.h"
#include "services/volume/pool/subvolume.h"
#include "services/volume/stored.h"

static const struct pool *pool_of(const struct rpc_call *call)
{
    const struct archive *archive = rpc_call_context(call);
    return archive->pool;
}

static bool is_cancelled(const void *call)
{
    return rpc_call_cancelled(call);
}

static int describe_disk(struct rpc_call *call, char *id, Berth__V1__Disk *disk, struct error *err)
{
    AUTO(drop_fd) int fd = disk_open(pool_of(call), id, err);
    if (fd < 0)
        return -1;
    disk->disk_id = id;
    disk->path = arena_printf(rpc_call_arena(call), "%s/%s/" POOL_DISK_FILE,
                              pool_shelf_path(pool_of(call), POOL_DISKS), id);
    return disk_size(fd, &disk->size_bytes, err);
}

static char *snapshot_path(struct rpc_call *call, const char *id)
{
    return arena_printf(rpc_call_arena(call), "%s/%s",
                        pool_shelf_path(pool_of(call), POOL_SNAPSHOTS), id);
}

static int describe_snapshot(struct rpc_call *call, char *id, Berth__V1__Snapshot *snapshot,
                             struct error *err)
{
    AUTO(drop_fd) int fd = snapshot_open(pool_of(call), id, err);
    if (fd < 0)
        return -1;
    snapshot->snapshot_id = id;
    snapshot->path = snapshot_path(call, id);
    snapshot->sealed = subvolume_is_sealed(fd);
    return disk_size(fd, &snapshot->disk_bytes, err);
}

static int import_image(struct rpc_call *call, const Berth__V1__ImportImageRequest *request,
                        Berth__V1__Snapshot *reply, struct error *err)
{
    if (id_check(request->snapshot_id, "snapshot_id", err) < 0)
        return -1;
    if (!*request->file || *request->file == '.' || strchr(request->file, '/') ||
        strlen(request->file) > NAME_MAX)
        return error_set(err, ERROR_INVALID, "file must be a file's name in the share folder");

    struct archive *archive = rpc_call_context(call);
    struct cancel cancel = {is_cancelled, call};
    AUTO(turn_end) struct turn turn = {0};
    char path[PATH_MAX];
    if (file_path(path, err, "%s/%s", config_share_dir(), request->file) < 0 ||
        turn_take(&archive->arrivals, request->snapshot_id, &cancel, &turn, err) < 0 ||
        snapshot_import(archive->pool, request->snapshot_id, path, &cancel, err) < 0)
        return -1;
    return describe_snapshot(call, request->snapshot_id, reply, err);
}

static int extract(struct rpc_call *call, const Berth__V1__ExtractImageRequest *request,
                   Berth__V1__Snapshot *reply, struct error *err)
{
    if (id_check(request->snapshot_id, "snapshot_id", err) < 0 ||
        id_check(request->disk_id, "disk_id", err) < 0 ||
        extract_image(pool_of(call), request, err) < 0)
        return -1;
    return describe_snapshot(call, request->snapshot_id, reply, err);
}

static int create_disk(struct rpc_call *call, const Berth__V1__CreateDiskRequest *request,
                       Berth__V1__Disk *reply, struct error *err)
{
    if (id_check(request->disk_id, "disk_id", err) < 0 ||
        id_check(request->snapshot_id, "snapshot_id", err) < 0 ||
        disk_create(pool_of(call), request->disk_id, request->snapshot_id, request->size_bytes,
                    err) < 0)
        return -1;
    reply->snapshot_path = snapshot_path(call, request->snapshot_id);
    return describe_disk(call, request->disk_id, reply, err);
}

static int create_blank_disk(struct rpc_call *call,
                             const Berth__V1__CreateBlankDiskRequest *request,
                             Berth__V1__Disk *reply, struct error *err)
{
    if (id_check(request->disk_id, "disk_id", err) < 0 ||
        disk_create_blank(pool_of(call), request->disk_id, request->size_bytes, err) < 0)
        return -1;
    return describe_disk(call, request->disk_id, reply, err);
}

static int grow_disk(struct rpc_call *call, const Berth__V1__GrowDiskRequest *request,
                     Berth__V1__Disk *reply, struct error *err)
{
    if (id_check(request->disk_id, "disk_id", err) < 0 ||
        disk_grow(pool_of(call), request->disk_id, request->size_bytes, err) < 0)
        return -1;
    return describe_disk(call, request->disk_id, reply, err);
}

static int delete_disk(struct rpc_call *call, const Berth__V1__DiskRef *request,
                       Berth__V1__Empty *reply, struct error *err)
{
    if (id_check(request->disk_id, "disk_id", err) < 0)
        return -1;
    return subvolume_delete(pool_shelf_fd(pool_of(call), POOL_DISKS), request->disk_id, err);
}

static int create_snapshot(struct rpc_call *call, const Berth__V1__CreateSnapshotRequest *request,
                           Berth__V1__Snapshot *reply, struct error *err)
{
    const char *memory_from = request->memory_from_snapshot_id;
    if (id_check(request->snapshot_id, "snapshot_id", err) < 0 ||
        id_check(request->disk_id, "disk_id", err) < 0 ||
        (*memory_from && id_check(memory_from, "memory_from_snapshot_id", err) < 0))
        return -1;
    if (snapshot_create(pool_of(call), request->snapshot_id, request->disk_id, memory_from, err) <
        0)
        return -1;
    return describe_snapshot(call, request->snapshot_id, reply, err);
}

static int seal_snapshot(struct rpc_call *call, const Berth__V1__SnapshotRef *request,
                         Berth__V1__Snapshot *reply, struct error *err)
{
    if (id_check(request->snapshot_id, "snapshot_id", err) < 0 ||
        snapshot_seal(pool_of(call), request->snapshot_id, err) < 0)
        return -1;
    return describe_snapshot(call, request->snapshot_id, reply, err);
}

static int evict_snapshot(struct rpc_call *call, const Berth__V1__SnapshotRef *request,
                          Berth__V1__Empty *reply, struct error *err)
{
    if (id_check(request->snapshot_id, "snapshot_id", err) < 0)
        return -1;
    return snapshot_evict(pool_of(call), request->snapshot_id, request->unless_cloned, err);
}

/* Both lists pass over what is deleted while they are made. */
static int list_disks(struct rpc_call *call, Berth__V1__ListPoolResponse *reply, struct error *err)
{
    struct arena *arena = rpc_call_arena(call);
    struct names names;
    if (subvolume_list(pool_shelf_fd(pool_of(call), POOL_DISKS), arena, &names, err) < 0)
        return -1;
    reply->disks = arena_messages(arena, &berth__v1__disk__descriptor, names.count);
    if (arena->failed)
        return error_no_memory(err);
    for (size_t i = 0; i < names.count; i++) {
        if (!id_is_valid(names.items[i]))
            continue;
        if (describe_disk(call, names.items[i], reply->disks[reply->n_disks], err) == 0)
            reply->n_disks++;
        else if (err->kind != ERROR_NOT_FOUND && err->errnum != ENOENT)
            return -1;
    }
    return 0;
}

static int list_snapshots(struct rpc_call *call, Berth__V1__ListPoolResponse *reply,
                          struct error *err)
{
    struct arena *arena = rpc_call_arena(call);
    struct names names;
    if (subvolume_list(pool_shelf_fd(pool_of(call), POOL_SNAPSHOTS), arena, &names, err) < 0)
        return -1;
    reply->snapshots = arena_messages(arena, &berth__v1__snapshot__descriptor, names.count);
    if (arena->failed)
        return error_no_memory(err);
    for (size_t i = 0; i < names.count; i++) {
        if (!id_is_valid(names.items[i]))
            continue;
        if (describe_snapshot(call, names.items[i], reply->snapshots[reply->n_snapshots], err) == 0)
            reply->n_snapshots++;
        else if (err->kind != ERROR_NOT_FOUND && err->errnum != ENOENT)
            return -1;
    }
    return 0;
}

static int list_pool(struct rpc_call *call, const Berth__V1__Empty *request,
                     Berth__V1__ListPoolResponse *reply, struct error *err)
{
    struct pool_space space;
    if (list_disks(call, reply, err) < 0 || list_snapshots(call, reply, err) < 0 ||
        pool_measure(pool_of(call), &space, err) < 0)
        return -1;
    reply->total_bytes = space.total_bytes;
    reply->free_bytes = space.free_bytes;
    return 0;
}

static int store_snapshot(struct rpc_call *call, const Berth__V1__StoreSnapshotRequest *request,
                          Berth__V1__StoreSnapshotResponse *reply, struct error *err)
{
    struct stored snapshot;
    struct stored foundation;
    struct stored previous;
    if (stored_read(request->snapshot, "snapshot", STORED_KEY_ALWAYS, &snapshot, err) < 0 ||
        (request->foundation &&
         stored_read(request->foundation, "foundation", STORED_KEY_ALWAYS, &foundation, err) < 0) ||
        (request->previous &&
         stored_read(request->previous, "previous", STORED_KEY_ALWAYS, &previous, err) < 0))
        return -1;

    struct cancel cancel = {is_cancelled, call};
    struct archive_receipt receipt;
    if (archive_store(rpc_call_context(call), &snapshot, request->foundation ? &foundation : NULL,
                      request->previous ? &previous : NULL, &cancel, &receipt, err) < 0)
        return -1;
    reply->digest = arena_strdup(rpc_call_arena(call), receipt.digest);
    reply->stored_bytes = receipt.stored_bytes;
    reply->whole_bytes = receipt.whole_bytes;
    return 0;
}

static int fetch_snapshot(struct rpc_call *call, const Berth__V1__FetchSnapshotRequest *request,
                          Berth__V1__Snapshot *reply, struct error *err)
{
    size_t count = request->n_chain;
    if (count == 0)
        return error_set(err, ERROR_INVALID, "chain must have at least one snapshot");
    const struct stored *chain = stored_read_list(request->chain, count, "chain",
                                                  STORED_KEY_IF_DIGEST, rpc_call_arena(call), err);
    if (!chain)
        return -1;

    struct cancel cancel = {is_cancelled, call};
    for (size_t i = 0; i < count; i++) {
        const char *foundation_id = i == 0 ? "" : chain[i - 1].snapshot_id;
        if (archive_fetch(rpc_call_context(call), &chain[i], foundation_id, &cancel, err) < 0)
            return -1;
    }
    return describe_snapshot(call, request->chain[count - 1]->snapshot_id, reply, err);
}

static int collect_snapshots(struct rpc_call *call,
                             const Berth__V1__CollectSnapshotsRequest *request,
                             Berth__V1__CollectSnapshotsResponse *reply, struct error *err)
{
    struct arena *arena = rpc_call_arena(call);
    struct archive_collection collection = {
        .dead =
            stored_read_list(request->dead, request->n_dead, "dead", STORED_KEY_UNUSED, arena, err),
        .dead_count = request->n_dead,
        .living_count = request->n_living,
    };
    if (!collection.dead)
        return -1;
    collection.living = stored_read_list(request->living, request->n_living, "living",
                                         STORED_KEY_IF_DIGEST, arena, err);
    if (!collection.living)
        return -1;
    collection.gone = arena_alloc(arena, request->n_dead, sizeof(bool));
    reply->gone_snapshot_ids = arena_alloc(arena, request->n_dead, sizeof(char *));
    if (arena->failed)
        return error_no_memory(err);

    struct cancel cancel = {is_cancelled, call};
    if (archive_collect(rpc_call_context(call), &collection, &cancel, err) < 0)
        return -1;
    for (size_t i = 0; i < request->n_dead; i++)
        if (collection.gone[i])
            reply->gone_snapshot_ids[reply->n_gone_snapshot_ids++] = request->dead[i]->snapshot_id;
    reply->freed_bytes = collection.freed_bytes;
    return 0;
}

static const struct rpc_method methods[] = {
    RPC_UNARY("ImportImage", import_image),
    RPC_UNARY("ExtractImage", extract),
    RPC_UNARY("CreateDisk", create_disk),
    RPC_UNARY("CreateBlankDisk", create_blank_disk),
    RPC_UNARY("GrowDisk", grow_disk),
    RPC_UNARY("DeleteDisk", delete_disk),
    RPC_UNARY("CreateSnapshot", create_snapshot),
    RPC_UNARY("SealSnapshot", seal_snapshot),
    RPC_UNARY("EvictSnapshot", evict_snapshot),
    RPC_UNARY("ListPool", list_pool),
    RPC_UNARY("StoreSnapshot", store_snapshot),
    RPC_UNARY("FetchSnapshot", fetch_snapshot),
    RPC_UNARY("CollectSnapshots", collect_snapshots),
    {0},
};

const struct rpc_service volume_service = {
    .descriptor = &berth__v1__volume_service__descriptor,
    .methods = methods,
};
