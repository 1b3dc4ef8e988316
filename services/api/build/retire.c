#include "services/api/build/retire.h"

#include "berth/v1/template.pb-c.h"
#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "services/api/api.h"
#include "services/api/node/directory.h"
#include "services/api/worker.h"

/* A create that has just read the old version's name still finds its snapshots. */
#define GRACE "interval '30 seconds'"
#define CACHE_LIFE "interval '7 days'"

static int size_pool(struct api *api, const Berth__V1__Published *published, struct error *err)
{
    int count =
        db_execute(api->db,
                   "INSERT INTO pools (base_id, size) SELECT $1, $2"
                   " WHERE NOT EXISTS (SELECT FROM pools WHERE base_id = $1 AND size = $2::integer)"
                   " ON CONFLICT (base_id) DO UPDATE SET size = $2",
                   DB_ARGS(DB_TEXT(published->pooled_base_id), DB_INT(published->pool_size)), err);
    if (count > 0)
        worker_nudge(api->workers[WORKER_POOL]);
    return count;
}

/* Only a version whose build had ended before the names were read can be said to have none. */
static int follow_names(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows built;
    if (db_query(api->db,
                 "SELECT string_agg(id, ' ') FROM versions LEFT JOIN operations USING (id)"
                 " WHERE retire_at IS NULL AND state IS DISTINCT FROM 'running'",
                 NULL, &arena, &built, err) < 0)
        return -1;
    if (db_is_null(&built, 0, 0))
        return 0;

    char fingerprint[FINGERPRINT_SIZE];
    Berth__V1__ListPublishedRequest request = BERTH__V1__LIST_PUBLISHED_REQUEST__INIT;
    request.host_fingerprint = fingerprint;
    Berth__V1__ListPublishedResponse *list;
    if (directory_pick_fingerprint(api, fingerprint, err) < 0 ||
        api_call(api->template, "ListPublished", &request.base, &arena, &list, err) < 0)
        return -1;
    AUTO(buffer_free) struct buffer named = {0}, pooled = {0};
    buffer_append_text(&named, "");
    buffer_append_text(&pooled, "");
    for (size_t i = 0; i < list->n_versions; i++) {
        buffer_printf(&named, " %s", list->versions[i]->version);
        buffer_printf(&pooled, " %s", list->versions[i]->pooled_base_id);
        if (*list->versions[i]->pooled_base_id && size_pool(api, list->versions[i], err) < 0)
            return -1;
    }
    if (buffer_check(&named, err) < 0 || buffer_check(&pooled, err) < 0)
        return -1;
    return db_execute(
        api->db,
        "WITH unsized AS (DELETE FROM pools"
        " WHERE size IS NOT NULL AND base_id <> ALL (string_to_array($3, ' ')))"
        " UPDATE versions SET retire_at = now() + " GRACE
        " WHERE id = ANY (string_to_array($1, ' '))"
        " AND id <> ALL (string_to_array($2, ' ')) AND retire_at IS NULL",
        DB_ARGS(DB_TEXT(db_text(&built, 0, 0)), DB_TEXT(named.data), DB_TEXT(pooled.data)), err);
}

/* The collector takes each of these once nothing rests on it, so they are offered every round. */
static int release_retired(struct api *api, struct error *err)
{
    return db_execute(
        api->db,
        "WITH retired AS (SELECT s.id, retire_at FROM versions v"
        " JOIN snapshots s ON s.version_id = v.id WHERE retire_at IS NOT NULL),"
        " unpooled AS (DELETE FROM pools WHERE base_id IN (SELECT id FROM retired)),"
        " stale AS (DELETE FROM build_caches WHERE saved_at < now() - " CACHE_LIFE ")"
        " INSERT INTO released_snapshots (id) SELECT id FROM retired WHERE retire_at <= now()",
        NULL, err);
}

static int forget_emptied(struct api *api, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    struct db_rows rows;
    if (db_query(api->db,
                 "SELECT id FROM versions v WHERE retire_at <= now()"
                 " AND NOT EXISTS (SELECT FROM snapshots WHERE version_id = v.id)",
                 NULL, &arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        Berth__V1__VersionRef ref = BERTH__V1__VERSION_REF__INIT;
        ref.version = db_text(&rows, row, 0);
        if (api_call(api->template, "ForgetVersion", &ref.base, NULL, NULL, err) < 0 ||
            db_execute(api->db, "DELETE FROM versions WHERE id = $1", DB_ARGS(DB_TEXT(ref.version)),
                       err) < 0)
            return -1;
    }
    return 0;
}

int retire_run(struct api *api, struct error *err)
{
    if (follow_names(api, err) < 0 || release_retired(api, err) < 0)
        return -1;
    return forget_emptied(api, err);
}
