#include "services/api/volume/mount.h"

#include "services/api/volume/volume.h"

int mounts_admit(struct operation *operation, const struct mount_specs *specs,
                 struct db *transaction, struct error *err)
{
    for (size_t slot = 0; slot < specs->count; slot++) {
        const struct mount_spec *spec = &specs->items[slot];
        struct volume volume;
        if (volume_lock(transaction, operation->project_id, spec->name, &operation->arena, &volume,
                        err) < 0) {
            /* A deadlock with another create. Nothing would wake this one if it waited its turn. */
            if (err->kind == ERROR_CONFLICT)
                error_record(err, ERROR_UNAVAILABLE, "volume \"%s\" is busy", spec->name);
            return -1;
        }
        if (volume_check_free(&volume, "mount", spec->read_only, err) < 0 ||
            db_execute(transaction,
                       "INSERT INTO mounts (sandbox_id, slot, volume_id, path, read_only)"
                       " VALUES ($1, $2, $3, $4, $5)",
                       DB_ARGS(DB_TEXT(operation->sandbox_id), DB_INT(slot), DB_TEXT(volume.id),
                               DB_TEXT(spec->path), DB_BOOL(spec->read_only)),
                       err) < 0)
            return -1;
    }
    return 0;
}

int mounts_inherit(struct db *transaction, const struct sandbox *parent, const char *child_id,
                   struct error *err)
{
    if (parent->view->n_volumes == 0)
        return 0;
    return db_execute(transaction,
                      "INSERT INTO mounts (sandbox_id, slot, volume_id, path, read_only)"
                      " SELECT $1, slot, volume_id, path, read_only FROM mounts"
                      " WHERE sandbox_id = $2",
                      DB_ARGS(DB_TEXT(child_id), DB_TEXT(parent->view->id)), err);
}

int mounts_plan(struct db *db, const struct sandbox *sandbox, const char *snapshot_id,
                struct arena *arena, struct drive_plans *out, struct error *err)
{
    enum {
        VOLUME_ID,
        SIZE_BYTES,
        CONTENTS_ID,
        CAPTURED_ID,
        READ_ONLY,
        PATH
    };
    out->count = 0;
    if (sandbox->view->n_volumes == 0)
        return 0;
    struct db_rows rows;
    if (db_query(db,
                 "SELECT v.id, size_bytes, v.contents_id, c.contents_id, read_only, path"
                 " FROM mounts m JOIN volumes v ON v.id = m.volume_id"
                 " LEFT JOIN captured_drives c ON c.volume_id = v.id AND snapshot_id = $2"
                 " WHERE sandbox_id = $1 ORDER BY slot LIMIT $3",
                 DB_ARGS(DB_TEXT(sandbox->view->id), DB_TEXT(snapshot_id), DB_INT(DRIVES_MAX)),
                 arena, &rows, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        out->items[out->count++] = (struct drive_plan){
            .volume_id = db_text(&rows, row, VOLUME_ID),
            .size_bytes = (uint64_t)db_int(&rows, row, SIZE_BYTES),
            .contents_id = db_text(&rows, row, CONTENTS_ID),
            .captured_id = db_text(&rows, row, CAPTURED_ID),
            .read_only = db_bool(&rows, row, READ_ONLY),
            .path = db_text(&rows, row, PATH),
        };
    }
    return 0;
}

int mounts_were_captured(struct db *db, const char *snapshot_id, struct error *err)
{
    return db_execute(db, "SELECT FROM captured_drives WHERE snapshot_id = $1 LIMIT 1",
                      DB_ARGS(DB_TEXT(snapshot_id)), err);
}

const char *mounts_writable(const struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->view->n_volumes; i++) {
        if (mount_spec_writes(sandbox->view->volumes[i]))
            return sandbox->view->volumes[i];
    }
    return NULL;
}
