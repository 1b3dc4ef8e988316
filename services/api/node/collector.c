#include "services/api/node/collector.h"

#include <sys/param.h>

#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "services/api/api.h"
#include "services/api/node/directory.h"
#include "services/api/node/snapshot.h"

#define DEAD_PER_CALL 5000

/* A reference that is made meanwhile fails either itself or this statement, by its foreign key. */
static int bury_unused(struct api *api, struct error *err)
{
    return db_execute(
        api->db,
        /* `berth backup` holds this lock while it copies the store. */
        "WITH released AS (DELETE FROM released_snapshots"
        " WHERE (SELECT pg_try_advisory_xact_lock_shared(hashtext('backup'), 0)) RETURNING id),"
        " unused AS (DELETE FROM snapshots s WHERE id IN (SELECT id FROM released)"
        " AND (shared_name IS NULL"
        " OR version_id IN (SELECT id FROM versions WHERE retire_at <= now()))"
        " AND NOT EXISTS (SELECT FROM snapshots WHERE foundation_id = s.id)"
        " AND NOT EXISTS (SELECT FROM pools WHERE base_id = s.id)"
        " AND NOT EXISTS (SELECT FROM build_caches WHERE snapshot_id = s.id)"
        " AND NOT EXISTS (SELECT FROM machines WHERE s.id IN (source_id, latest_id))"
        " AND NOT EXISTS (SELECT FROM used_contents WHERE contents_id = s.id)"
        " AND NOT EXISTS (SELECT FROM sandboxes WHERE snapshot_id = s.id)"
        " AND NOT EXISTS (SELECT FROM checkpoints WHERE snapshot_id = s.id) RETURNING *)"
        " INSERT INTO dead_snapshots SELECT id, project_id, family_id, prefix, now() FROM unused",
        NULL, err);
}

/* One statement reads the whole family. A snapshot that is being written shares only objects of its
 * machine's latest, which lives until the new one is accepted, so one of the two is always seen. */
static int read_family(struct api *api, const char *family_id, const char *project_id,
                       struct arena *arena, Berth__V1__CollectSnapshotsRequest *out,
                       struct error *err)
{
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT id, prefix, NULL, collect_at FROM dead_snapshots WHERE family_id = $1"
                 " AND (collect_at IS NULL OR collect_at <= now())"
                 " UNION ALL SELECT id, prefix, digest, NULL FROM snapshots"
                 " WHERE family_id = $1 AND digest IS NOT NULL"
                 /* Those that are due go last, so that a failure leaves the family due. */
                 " ORDER BY 3 NULLS FIRST, 4 NULLS FIRST",
                 DB_ARGS(DB_TEXT(family_id)), arena, &rows, err) < 0)
        return -1;
    out->dead = arena_messages(arena, &berth__v1__stored_snapshot__descriptor, rows.count);
    if (!out->dead)
        return error_no_memory(err);

    ProtobufCBinaryData key = {0};
    for (int row = 0; row < rows.count; row++) {
        Berth__V1__StoredSnapshot *member = out->dead[row];
        member->snapshot_id = db_text(&rows, row, 0);
        member->prefix = db_text(&rows, row, 1);
        if (db_is_null(&rows, row, 2)) {
            out->n_dead++;
            continue;
        }
        if (!key.data && snapshot_key(api, project_id, arena, &key, err) < 0)
            return -1;
        member->digest = db_text(&rows, row, 2);
        member->data_key = key;
        out->n_living++;
    }
    out->living = out->dead + out->n_dead;
    return 0;
}

/* Takes ids between spaces. The inspector removes any copy that this misses. */
static int evict_everywhere(struct api *api, const char *ids, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "DELETE FROM cached_snapshots WHERE snapshot_id = ANY(string_to_array($1, ' '))"
                 " RETURNING node_id, snapshot_id",
                 DB_ARGS(DB_TEXT(ids)), &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        const char *id = db_text(&rows, row, 1);
        struct error missed;
        if (snapshot_evict(api, db_text(&rows, row, 0), id, false, &missed) < 0)
            log_debug("snapshot %s stays on a node: %s", id, missed.message);
    }
    return 0;
}

static int collect(struct api *api, const char *node_id,
                   const Berth__V1__CollectSnapshotsRequest *request, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buffer_free) struct buffer dead = {0}, gone = {0};
    for (size_t i = 0; i < request->n_dead; i++)
        id_list_add(&dead, request->dead[i]->snapshot_id);
    Berth__V1__CollectSnapshotsResponse *reply;
    if (buffer_check(&dead, err) < 0 || evict_everywhere(api, id_list_text(&dead), err) < 0 ||
        node_call_long(api, node_id, NODE_VOLUME, "CollectSnapshots", &request->base, &arena,
                       &reply, err) < 0)
        return -1;
    for (size_t i = 0; i < reply->n_gone_snapshot_ids; i++)
        id_list_add(&gone, reply->gone_snapshot_ids[i]);
    if (buffer_check(&gone, err) < 0 ||
        db_execute(api->db, "DELETE FROM dead_snapshots WHERE id = ANY(string_to_array($1, ' '))",
                   DB_ARGS(DB_TEXT(id_list_text(&gone))), err) < 0)
        return -1;
    return db_execute(api->db,
                      "UPDATE dead_snapshots SET collect_at = NULL"
                      " WHERE id = ANY(string_to_array($1, ' ')) AND collect_at IS NOT NULL",
                      DB_ARGS(DB_TEXT(id_list_text(&dead))), err);
}

/* Only the living protect objects, so the dead can go a part at a time. */
static int collect_family(struct api *api, const char *family_id, const char *project_id,
                          struct error *err)
{
    AUTO(arena_wipe) struct arena arena = {0};
    Berth__V1__CollectSnapshotsRequest request = BERTH__V1__COLLECT_SNAPSHOTS_REQUEST__INIT;
    char node_id[ID_SIZE];
    if (read_family(api, family_id, project_id, &arena, &request, err) < 0 ||
        directory_pick_node(api, node_id, err) < 0)
        return -1;
    for (size_t left = request.n_dead; left > 0; left -= request.n_dead) {
        request.n_dead = MIN(left, DEAD_PER_CALL);
        if (collect(api, node_id, &request, err) < 0)
            return -1;
        request.dead += request.n_dead;
    }
    return 0;
}

int collector_run(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows due;
    if (bury_unused(api, err) < 0 ||
        db_query(api->db,
                 "SELECT DISTINCT family_id, project_id FROM dead_snapshots"
                 " WHERE collect_at <= now()",
                 NULL, &arena, &due, err) < 0)
        return -1;

    /* One family with a damaged manifest must not keep the others from being collected. */
    int result = 0;
    for (int row = 0; row < due.count; row++) {
        if (collect_family(api, db_text(&due, row, 0), db_text(&due, row, 1), err) < 0)
            result = -1;
    }
    return result;
}
