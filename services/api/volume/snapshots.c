#include "services/api/volume/snapshots.h"

#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/volume/writer.h"
#include "services/api/worker.h"

#define SNAPSHOTS_MAX 1024 /* of one volume */

#define VIEW_COLUMNS "id, seq, size_bytes, " DB_RFC3339("created_at")
enum {
    ID,
    SEQ,
    SIZE_BYTES,
    CREATED_AT
};

static void read_view(const struct db_rows *rows, int row, Berth__V1__VolumeSnapshot *view)
{
    view->id = db_text(rows, row, ID);
    view->size_bytes = (uint64_t)db_int(rows, row, SIZE_BYTES);
    view->created_at = db_text(rows, row, CREATED_AT);
}

static int not_found(const struct volume *volume, const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "volume \"%s\" has no snapshot \"%.64s\"",
                     volume->view->name, id);
}

int volume_snapshot_load(struct db *db, const struct volume *volume, const char *id,
                         struct arena *arena, struct volume_contents *out, struct error *err)
{
    struct db_rows rows;
    if (db_query(db,
                 "SELECT contents_id, size_bytes FROM volume_snapshots"
                 " WHERE id = $1 AND volume_id = $2",
                 DB_ARGS(DB_TEXT(id), DB_TEXT(volume->id)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return not_found(volume, id, err);
    *out = (struct volume_contents){db_text(&rows, 0, 0), (uint64_t)db_int(&rows, 0, 1)};
    return 0;
}

int volume_snapshot_take(struct rpc_call *call, const Berth__V1__VolumeRef *request,
                         Berth__V1__VolumeSnapshot *reply, struct error *err)
{
    char id[ID_SIZE];
    id_generate(id);
    struct volume volume;
    struct db_rows rows;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (writer_find_current(call, request->name, &volume, err) < 0 ||
        volume_begin(call, request->name, &transaction, &volume, err) < 0 ||
        db_query(transaction,
                 "INSERT INTO volume_snapshots (id, volume_id, size_bytes, contents_id)"
                 " SELECT $1, id, size_bytes, contents_id FROM volumes WHERE id = $2"
                 " AND (SELECT count(*) FROM volume_snapshots WHERE volume_id = $2) < $3"
                 " RETURNING " VIEW_COLUMNS,
                 DB_ARGS(DB_TEXT(id), DB_TEXT(volume.id), DB_INT(SNAPSHOTS_MAX)),
                 rpc_call_arena(call), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_EXHAUSTED, "volume \"%s\" has %d snapshots; delete some first",
                         request->name, SNAPSHOTS_MAX);
    read_view(&rows, 0, reply);
    return db_commit(&transaction, err);
}

int volume_snapshot_list(struct rpc_call *call,
                         const Berth__V1__ListVolumeSnapshotsRequest *request,
                         Berth__V1__ListVolumeSnapshotsResponse *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct volume volume;
    struct db_page page;
    struct db_rows rows;
    if (db_page_begin_numbered(request->page_size, request->page_token, &page, err) < 0 ||
        volume_find(call, request->name, &volume, err) < 0 ||
        db_query(api->db,
                 "SELECT " VIEW_COLUMNS " FROM volume_snapshots WHERE volume_id = $1 AND seq > $2"
                 " ORDER BY seq LIMIT $3",
                 DB_ARGS(DB_TEXT(volume.id), DB_INT(page.after_number), DB_INT(page.limit)), arena,
                 &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, SEQ);
    reply->snapshots = arena_messages(arena, &berth__v1__volume_snapshot__descriptor, rows.count);
    if (!reply->snapshots)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++)
        read_view(&rows, row, reply->snapshots[reply->n_snapshots++]);
    return 0;
}

int volume_snapshot_delete(struct rpc_call *call, const Berth__V1__VolumeSnapshotRef *request,
                           Berth__V1__Empty *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct volume volume;
    if (volume_find(call, request->name, &volume, err) < 0)
        return -1;
    int count = db_execute(api->db, "DELETE FROM volume_snapshots WHERE id = $1 AND volume_id = $2",
                           DB_ARGS(DB_TEXT(request->snapshot_id), DB_TEXT(volume.id)), err);
    if (count <= 0)
        return count < 0 ? -1 : not_found(&volume, request->snapshot_id, err);
    worker_nudge(api->workers[WORKER_COLLECTOR]);
    return 0;
}

int volume_snapshot_restore(struct rpc_call *call, const Berth__V1__VolumeSnapshotRef *request,
                            Berth__V1__Volume *reply, struct error *err)
{
    if (!*request->snapshot_id)
        return error_set(err, ERROR_INVALID, "snapshot_id is required");
    struct volume volume;
    struct volume_contents contents;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (volume_begin(call, request->name, &transaction, &volume, err) < 0 ||
        volume_snapshot_load(transaction, &volume, request->snapshot_id, rpc_call_arena(call),
                             &contents, err) < 0 ||
        volume_check_free(&volume, "restore", false, err) < 0 ||
        db_execute(transaction, "UPDATE volumes SET contents_id = $2 WHERE id = $1",
                   DB_ARGS(DB_TEXT(volume.id), DB_TEXT(contents.id)), err) < 0 ||
        db_commit(&transaction, err) < 0 || volume_find(call, request->name, &volume, err) < 0)
        return -1;
    *reply = *volume.view;
    return 0;
}
