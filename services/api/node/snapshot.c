#include "services/api/node/snapshot.h"

#include "berth/v1/credential.pb-c.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/directory.h"

/* An eviction that was decided on earlier may come between a fetch and the disk. */
#define FETCHES_MAX 3

int snapshot_key(const struct api *api, const char *project_id, struct arena *arena,
                 ProtobufCBinaryData *out, struct error *err)
{
    Berth__V1__ProjectRef request = BERTH__V1__PROJECT_REF__INIT;
    request.project_id = (char *)project_id;
    Berth__V1__DataKey *reply;
    if (api_call(api->credential, "GetDataKey", &request.base, arena, &reply, err) < 0)
        return -1;
    *out = reply->key;
    return 0;
}

static int load_chain(const struct api *api, const char *id, struct arena *arena,
                      struct snapshot_chain *out, struct error *err)
{
    enum {
        ID,
        PREFIX,
        DIGEST,
        PROJECT_ID,
        FAMILY_ID,
        SHARED
    };
    struct db_rows rows;
    if (db_query(api->db,
                 "WITH RECURSIVE chain AS ("
                 " SELECT *, 0 AS depth FROM snapshots WHERE id = $1 AND digest IS NOT NULL"
                 " UNION ALL SELECT below.*, depth + 1"
                 " FROM snapshots below JOIN chain ON below.id = chain.foundation_id)"
                 " SELECT id, prefix, digest, project_id, family_id, shared_name IS NOT NULL"
                 " FROM chain ORDER BY depth DESC",
                 DB_ARGS(DB_TEXT(id)), arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_DATA_LOSS, "snapshot %s is not in the database", id);

    Berth__V1__StoredSnapshot **links =
        arena_messages(arena, &berth__v1__stored_snapshot__descriptor, rows.count);
    if (!links)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++) {
        links[row]->snapshot_id = db_text(&rows, row, ID);
        links[row]->prefix = db_text(&rows, row, PREFIX);
        links[row]->digest = db_text(&rows, row, DIGEST);
        const char *project_id = db_text(&rows, row, PROJECT_ID);
        if (row > 0 && text_equal(project_id, db_text(&rows, row - 1, PROJECT_ID)))
            links[row]->data_key = links[row - 1]->data_key;
        else if (snapshot_key(api, project_id, arena, &links[row]->data_key, err) < 0)
            return -1;
    }
    *out = (struct snapshot_chain){
        .links = links,
        .count = (size_t)rows.count,
        .family_id = db_text(&rows, rows.count - 1, FAMILY_ID),
        .shared = db_bool(&rows, rows.count - 1, SHARED),
    };
    return 0;
}

int snapshot_fetch(const struct api *api, const char *node_id, const char *id, struct arena *arena,
                   struct snapshot_chain *out, struct error *err)
{
    if (load_chain(api, id, arena, out, err) < 0)
        return -1;
    Berth__V1__FetchSnapshotRequest request = BERTH__V1__FETCH_SNAPSHOT_REQUEST__INIT;
    request.chain = out->links;
    request.n_chain = out->count;
    return node_call_long(api, node_id, NODE_VOLUME, "FetchSnapshot", &request.base, NULL, NULL,
                          err);
}

int snapshot_clone(const struct api *api, const char *node_id,
                   const Berth__V1__CreateDiskRequest *request, struct arena *arena,
                   Berth__V1__Disk **out, struct error *err)
{
    for (int fetches = 0;; fetches++) {
        if (node_call(api, node_id, NODE_VOLUME, "CreateDisk", &request->base, arena, out, err) ==
            0)
            return 0;
        AUTO(arena_wipe) struct arena keys = {0};
        struct snapshot_chain chain;
        if (err->kind != ERROR_NOT_FOUND || fetches == FETCHES_MAX ||
            snapshot_fetch(api, node_id, request->snapshot_id, &keys, &chain, err) < 0)
            return -1;
    }
}

int snapshot_evict(const struct api *api, const char *node_id, const char *id, bool unless_cloned,
                   struct error *err)
{
    Berth__V1__SnapshotRef request = BERTH__V1__SNAPSHOT_REF__INIT;
    request.snapshot_id = (char *)id;
    request.unless_cloned = unless_cloned;
    return node_call(api, node_id, NODE_VOLUME, "EvictSnapshot", &request.base, NULL, NULL, err);
}

int snapshot_weigh(struct db *transaction, const Berth__V1__StoredSnapshot *snapshot,
                   const Berth__V1__StoredSnapshot *previous,
                   const Berth__V1__StoreSnapshotResponse *stored, struct error *err)
{
    return db_execute(transaction, "SELECT weigh_snapshot($1, $2, $3, $4)",
                      DB_ARGS(DB_TEXT(snapshot->snapshot_id),
                              DB_TEXT(previous ? previous->snapshot_id : NULL),
                              DB_INT(stored->stored_bytes), DB_INT(stored->whole_bytes)),
                      err);
}
