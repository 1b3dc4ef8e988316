#include "services/api/volume/volume.h"

#include <ctype.h>
#include <string.h>

#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "services/api/api.h"
#include "services/api/tenancy/auth.h"
#include "services/api/worker.h"

#define SIZE_MIN_BYTES (16 * MIB)
#define SIZE_MAX_BYTES TIB
#define READERS_NAMED_MAX 8

// clang-format off
#define SELECT_VOLUMES \
    "SELECT name, v.id, size_bytes, contents_id, " \
    DB_RFC3339("v.created_at") ", " DB_RFC3339("contents.created_at") "," \
    " EXISTS (SELECT FROM operations WHERE id = v.operation_id AND state = 'running')," \
    " (SELECT sandbox_id FROM mounts WHERE volume_id = v.id AND NOT read_only)," \
    " (SELECT string_agg(sandbox_id, ' ' ORDER BY sandbox_id) FROM mounts" \
    " WHERE volume_id = v.id AND read_only)" \
    " FROM volumes v JOIN snapshots contents ON contents.id = contents_id WHERE v.project_id = $1"
enum { NAME, ID, SIZE_BYTES, CONTENTS_ID, CREATED_AT, STORED_AT, HELD, WRITER, READERS };
// clang-format on

int volume_check_name(const char *name, struct error *err)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length > 0 && name[length] && strchr("-_.", name[length])))
        length++;
    if (length > 0 && length <= VOLUME_NAME_MAX && !name[length])
        return 0;
    return error_set(err, ERROR_INVALID,
                     "a volume's name is 1 to %d letters, digits, '-', '_' and '.', and starts "
                     "with a letter or digit; \"%.64s\" is not",
                     VOLUME_NAME_MAX, name);
}

int volume_check_size(uint64_t bytes, uint64_t least_bytes, struct error *err)
{
    char given[QUANTITY_TEXT_SIZE], least[QUANTITY_TEXT_SIZE];
    if (bytes < SIZE_MIN_BYTES || bytes > SIZE_MAX_BYTES || bytes % MIB != 0)
        return error_set(err, ERROR_INVALID, "size must be from 16M to 1T, in whole MiB, not %s",
                         quantity_format_bytes(bytes, given));
    if (bytes < least_bytes)
        return error_set(err, ERROR_INVALID, "a volume cannot shrink: size must be at least %s",
                         quantity_format_bytes(least_bytes, least));
    return 0;
}

static int read_view(const struct db_rows *rows, int row, Berth__V1__Volume *view,
                     struct error *err)
{
    view->id = db_text(rows, row, ID);
    view->name = db_text(rows, row, NAME);
    view->size_bytes = (uint64_t)db_int(rows, row, SIZE_BYTES);
    view->created_at = db_text(rows, row, CREATED_AT);
    view->stored_at = db_text(rows, row, STORED_AT);
    view->writer = db_text(rows, row, WRITER);
    if (db_is_null(rows, row, READERS))
        return 0;

    char *readers = db_text(rows, row, READERS);
    view->readers = arena_alloc(rows->arena, strlen(readers) / 2 + 1, sizeof(char *));
    if (!view->readers)
        return error_no_memory(err);
    while (readers)
        view->readers[view->n_readers++] = strsep(&readers, " ");
    return 0;
}

static int volume_load(struct db *db, const char *project_id, const char *name, struct arena *arena,
                       struct volume *out, struct error *err)
{
    struct db_rows rows;
    if (db_query(db, SELECT_VOLUMES " AND name = $2", DB_ARGS(DB_TEXT(project_id), DB_TEXT(name)),
                 arena, &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no volume \"%.64s\"", name);
    *out = (struct volume){
        .view = arena_message(arena, &berth__v1__volume__descriptor),
        .id = db_text(&rows, 0, ID),
        .contents_id = db_text(&rows, 0, CONTENTS_ID),
        .held = db_bool(&rows, 0, HELD),
    };
    return out->view ? read_view(&rows, 0, out->view, err) : error_no_memory(err);
}

/* Two statements, since one that waited for the lock would not see the users added meanwhile. */
int volume_lock(struct db *transaction, const char *project_id, const char *name,
                struct arena *arena, struct volume *out, struct error *err)
{
    int count = db_execute(transaction,
                           "SELECT FROM volumes WHERE project_id = $1 AND name = $2 FOR UPDATE",
                           DB_ARGS(DB_TEXT(project_id), DB_TEXT(name)), err);
    if (count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no volume \"%.64s\"", name);
    return count < 0 ? -1 : volume_load(transaction, project_id, name, arena, out, err);
}

int volume_find(struct rpc_call *call, const char *name, struct volume *out, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    return volume_load(api->db, auth_principal(call)->project_id, name, rpc_call_arena(call), out,
                       err);
}

int volume_begin(struct rpc_call *call, const char *name, struct db **out_transaction,
                 struct volume *out, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    if (db_begin(api->db, out_transaction, err) < 0)
        return -1;
    return volume_lock(*out_transaction, auth_principal(call)->project_id, name,
                       rpc_call_arena(call), out, err);
}

static void name_readers(const Berth__V1__Volume *view, struct buffer *out)
{
    buffer_printf(out, "it is mounted read-only in sandbox%s", view->n_readers > 1 ? "es" : "");
    for (size_t i = 0; i < view->n_readers && i < READERS_NAMED_MAX; i++)
        buffer_printf(out, "%s %s", i ? "," : "", view->readers[i]);
    if (view->n_readers > READERS_NAMED_MAX)
        buffer_printf(out, " and %zu more", view->n_readers - READERS_NAMED_MAX);
}

int volume_check_free(const struct volume *volume, const char *action, bool only_reads,
                      struct error *err)
{
    const Berth__V1__Volume *view = volume->view;
    AUTO(buffer_free) struct buffer use = {0};
    if (*view->writer)
        buffer_printf(&use, "it is mounted for writing in sandbox %s", view->writer);
    else if (volume->held)
        buffer_append_text(&use, "a file is being written to it through the API");
    else if (view->n_readers > 0 && !only_reads)
        name_readers(view, &use);
    else
        return 0;
    if (buffer_check(&use, err) < 0)
        return -1;
    return error_set(err, ERROR_PRECONDITION, "cannot %s volume \"%s\": %s", action, view->name,
                     use.data);
}

int volume_get(struct rpc_call *call, const Berth__V1__VolumeRef *request, Berth__V1__Volume *reply,
               struct error *err)
{
    struct volume volume;
    if (volume_find(call, request->name, &volume, err) < 0)
        return -1;
    *reply = *volume.view;
    return 0;
}

int volume_list(struct rpc_call *call, const Berth__V1__ListVolumesRequest *request,
                Berth__V1__ListVolumesResponse *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_page page;
    struct db_rows rows;
    if (db_page_begin(request->page_size, request->page_token, &page, err) < 0 ||
        db_query(api->db, SELECT_VOLUMES " AND name > $2 ORDER BY name LIMIT $3",
                 DB_ARGS(DB_TEXT(auth_principal(call)->project_id), DB_TEXT(page.after),
                         DB_INT(page.limit)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, NAME);
    reply->volumes = arena_messages(arena, &berth__v1__volume__descriptor, rows.count);
    if (!reply->volumes)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++) {
        if (read_view(&rows, row, reply->volumes[reply->n_volumes++], err) < 0)
            return -1;
    }
    return 0;
}

int volume_delete(struct rpc_call *call, const Berth__V1__VolumeRef *request,
                  Berth__V1__Empty *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct volume volume;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (volume_begin(call, request->name, &transaction, &volume, err) < 0 ||
        volume_check_free(&volume, "delete", false, err) < 0 ||
        db_execute(transaction, "DELETE FROM volumes WHERE id = $1", DB_ARGS(DB_TEXT(volume.id)),
                   err) < 0 ||
        db_commit(&transaction, err) < 0)
        return -1;
    worker_nudge(api->workers[WORKER_COLLECTOR]);
    return 0;
}
