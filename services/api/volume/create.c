#include "services/api/volume/create.h"

#include <string.h>

#include "lib/rpc/server.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/tenancy/auth.h"
#include "services/api/volume/helper.h"
#include "services/api/volume/snapshots.h"
#include "services/api/volume/writer.h"

#define VOLUMES_MAX 1024 /* in a project */

/* Blocks of 4 KiB suit any size that it may grow to. The drive reads as zeros, so nothing is
 * cleared. lost+found would make git and PostgreSQL refuse the folder, and e2fsck remakes it. */
#define FORMAT_SCRIPT                                                                              \
    "mke2fs -q -t ext4 -b 4096 -I 256 -i 16384 -m 0 -O ^resize_inode,meta_bg"                      \
    " -E nodiscard,assume_storage_prezeroed=1 /dev/vdb &&"                                         \
    " debugfs -w -R 'rmdir lost+found' /dev/vdb"

static int refuse_name(const char *name, struct error *err)
{
    return error_set(err, ERROR_EXISTS, "the volume \"%s\" already exists", name);
}

/* Before the work. The name is checked again when the row is added. */
static int check_room(struct rpc_call *call, const char *name, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct db_rows rows;
    if (db_query(api->db, "SELECT count(*), bool_or(name = $2) FROM volumes WHERE project_id = $1",
                 DB_ARGS(DB_TEXT(auth_principal(call)->project_id), DB_TEXT(name)),
                 rpc_call_arena(call), &rows, err) < 0)
        return -1;
    if (db_bool(&rows, 0, 1))
        return refuse_name(name, err);
    if (db_int(&rows, 0, 0) >= VOLUMES_MAX)
        return error_set(err, ERROR_EXHAUSTED, "the project has %d volumes; delete some first",
                         VOLUMES_MAX);
    return 0;
}

static int add_row(const struct helper_task *task, struct db *db, const char *contents_id,
                   struct error *err)
{
    if (db_execute(db,
                   "INSERT INTO volumes (id, project_id, name, size_bytes, contents_id)"
                   " VALUES ($1, $2, $3, $4, $5)",
                   DB_ARGS(DB_TEXT(task->volume_id),
                           DB_TEXT(auth_principal(task->call)->project_id), DB_TEXT(task->name),
                           DB_INT(task->size_bytes), DB_TEXT(contents_id)),
                   err) >= 0)
        return 0;
    if (err->kind == ERROR_PRECONDITION)
        return error_set(err, ERROR_NOT_FOUND, "the project or source was deleted meanwhile");
    return err->kind == ERROR_EXISTS ? refuse_name(task->name, err) : -1;
}

static int format(const struct helper_task *task, const struct machine *machine, struct error *err)
{
    return helper_shell(task, machine, FORMAT_SCRIPT, "format", err);
}

/* `source` is "NAME" or "NAME@SNAPSHOT". */
static int find_source(struct rpc_call *call, const char *source, struct volume_contents *out,
                       struct error *err)
{
    char *snapshot_id = arena_strdup(rpc_call_arena(call), source);
    if (!snapshot_id)
        return error_no_memory(err);
    const char *name = strsep(&snapshot_id, "@");
    struct volume volume;
    if ((snapshot_id ? volume_find : writer_find_current)(call, name, &volume, err) < 0)
        return -1;
    const struct api *api = rpc_call_context(call);
    if (snapshot_id)
        return volume_snapshot_load(api->db, &volume, snapshot_id, rpc_call_arena(call), out, err);
    *out = (struct volume_contents){volume.contents_id, volume.view->size_bytes};
    return 0;
}

int volume_create(struct rpc_call *call, const Berth__V1__CreateVolumeRequest *request,
                  Berth__V1__Volume *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct volume_contents source = {0};
    if (volume_check_name(request->name, err) < 0 || check_room(call, request->name, err) < 0 ||
        (*request->source && find_source(call, request->source, &source, err) < 0))
        return -1;

    char id[ID_SIZE];
    id_generate(id);
    uint64_t default_bytes = source.id ? source.size_bytes : VOLUME_DEFAULT_BYTES;
    const struct helper_task task = {
        .call = call,
        .name = request->name,
        .mode = HELPER_FORMATS,
        .work = format,
        .volume_id = id,
        .size_bytes = request->size_choice_case ? request->size_bytes : default_bytes,
        .keep = add_row,
    };
    struct volume made;
    if (volume_check_size(task.size_bytes, source.size_bytes, err) < 0 ||
        (source.id ? add_row(&task, api->db, source.id, err) : helper_run(&task, err)) < 0 ||
        volume_find(call, request->name, &made, err) < 0)
        return -1;
    *reply = *made.view;
    return 0;
}
