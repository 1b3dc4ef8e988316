#include "services/api/volume/drive_capture.h"

#include "lib/db/db.h"
#include "lib/log/log.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/node/machine.h"
#include "services/api/node/snapshot.h"

enum {
    DRIVE_ID,
    VOLUME_ID,
    PREVIOUS_ID,
    PREVIOUS_PREFIX,
    PREVIOUS_DIGEST,
    FAMILY_ID
};

/* The new snapshot joins its predecessor's family, as it will share that one's objects. */
static int announce_one(struct operation *operation, const char *project_id,
                        const struct db_rows *rows, int row, ProtobufCBinaryData key,
                        struct drive_capture *out, struct error *err)
{
    char id[ID_SIZE];
    node_id_generate(id);
    *out = (struct drive_capture){
        .drive_id = db_text(rows, row, DRIVE_ID),
        .snapshot = BERTH__V1__STORED_SNAPSHOT__INIT,
        .previous = BERTH__V1__STORED_SNAPSHOT__INIT,
    };
    out->snapshot.snapshot_id = arena_strdup(&operation->arena, id);
    out->snapshot.prefix = arena_printf(&operation->arena, "%s/volumes/%s/%s", project_id,
                                        db_text(rows, row, VOLUME_ID), id);
    out->previous.snapshot_id = db_text(rows, row, PREVIOUS_ID);
    out->previous.prefix = db_text(rows, row, PREVIOUS_PREFIX);
    out->previous.digest = db_text(rows, row, PREVIOUS_DIGEST);
    out->snapshot.data_key = out->previous.data_key = key;
    if (operation->arena.failed)
        return error_no_memory(err);
    return db_execute(operation->api->db,
                      "INSERT INTO snapshots (id, project_id, family_id, prefix, operation_id,"
                      " has_memory, cpus, memory_bytes, disk_bytes)"
                      " VALUES ($1, $2, coalesce(nullif($3, ''), $1), $4, own_operation($5, $6),"
                      " false, 0, 0, 0)",
                      DB_ARGS(DB_TEXT(id), DB_TEXT(project_id),
                              DB_TEXT(db_text(rows, row, FAMILY_ID)), DB_TEXT(out->snapshot.prefix),
                              DB_TEXT(operation->id), DB_INT(operation_owner(operation))),
                      err);
}

/* Memory needs the read-only drives too, since mounting one may have replayed its journal. */
static int announce(struct operation *operation, const char *project_id,
                    const struct machine *machine, bool with_memory, struct drive_captures *out,
                    struct error *err)
{
    *out = (struct drive_captures){.node_id = machine->node_id, .with_memory = with_memory};
    struct db_rows rows;
    ProtobufCBinaryData key;
    if (db_query(operation->api->db,
                 "SELECT d.id, volume_id, s.id, prefix, digest, family_id"
                 " FROM drives d LEFT JOIN snapshots s ON s.id = contents_id"
                 " WHERE machine_id = $1 AND ($2 OR NOT read_only) LIMIT $3",
                 DB_ARGS(DB_TEXT(machine->id), DB_BOOL(with_memory), DB_INT(DRIVES_MAX)),
                 &operation->arena, &rows, err) < 0 ||
        snapshot_key(operation->api, project_id, &operation->arena, &key, err) < 0)
        return -1;
    for (int row = 0; row < rows.count; row++) {
        struct drive_capture *capture = &out->items[out->count++];
        if (announce_one(operation, project_id, &rows, row, key, capture, err) < 0)
            return -1;
    }
    return 0;
}

int drive_captures_announce(struct operation *operation, const char *project_id,
                            const struct machine *machine, struct drive_captures *out,
                            struct error *err)
{
    return announce(operation, project_id, machine, true, out, err);
}

int drive_captures_copy(const struct operation *operation, struct drive_captures *captures,
                        struct error *err)
{
    for (size_t i = 0; i < captures->count; i++) {
        struct drive_capture *capture = &captures->items[i];
        Berth__V1__CreateSnapshotRequest request = BERTH__V1__CREATE_SNAPSHOT_REQUEST__INIT;
        request.snapshot_id = capture->snapshot.snapshot_id;
        request.disk_id = capture->drive_id;
        if (node_call_long(operation->api, captures->node_id, NODE_VOLUME, "CreateSnapshot",
                           &request.base, NULL, NULL, err) == 0)
            continue;
        if (err->kind != ERROR_NOT_FOUND || captures->with_memory)
            return -1;
        log_warn("a volume goes back to what was last stored: %s", err->message);
        capture->lost = true;
    }
    return 0;
}

static Berth__V1__StoredSnapshot *previous_of(const struct drive_capture *capture)
{
    return *capture->previous.snapshot_id ? (Berth__V1__StoredSnapshot *)&capture->previous : NULL;
}

static int store_one(struct operation *operation, const char *node_id,
                     struct drive_capture *capture, struct error *err)
{
    Berth__V1__SnapshotRef seal = BERTH__V1__SNAPSHOT_REF__INIT;
    seal.snapshot_id = capture->snapshot.snapshot_id;
    Berth__V1__StoreSnapshotRequest store = BERTH__V1__STORE_SNAPSHOT_REQUEST__INIT;
    store.snapshot = &capture->snapshot;
    store.previous = previous_of(capture);
    if (node_call_long(operation->api, node_id, NODE_VOLUME, "SealSnapshot", &seal.base, NULL, NULL,
                       err) < 0 ||
        node_call_long(operation->api, node_id, NODE_VOLUME, "StoreSnapshot", &store.base,
                       &operation->arena, &capture->stored, err) < 0)
        return error_wrap(err, "store a volume");
    return operation_step(operation, "volume-stored", err);
}

int drive_captures_store(struct operation *operation, struct drive_captures *captures,
                         struct error *err)
{
    for (size_t i = 0; i < captures->count; i++) {
        if (!captures->items[i].lost &&
            store_one(operation, captures->node_id, &captures->items[i], err) < 0)
            return -1;
    }
    return 0;
}

int drive_captures_accept(struct db *transaction, const struct drive_captures *captures,
                          const char *snapshot_id, struct error *err)
{
    for (size_t i = 0; i < captures->count; i++) {
        const struct drive_capture *capture = &captures->items[i];
        if (capture->lost)
            continue;
        if (snapshot_weigh(transaction, &capture->snapshot, previous_of(capture), capture->stored,
                           err) < 0 ||
            db_execute(transaction,
                       "WITH accepted AS (UPDATE snapshots SET digest = $2 WHERE id = $1),"
                       " drive AS (UPDATE drives SET contents_id = $1 WHERE id = $3 RETURNING *),"
                       " captured AS (INSERT INTO captured_drives"
                       " SELECT $4::text, volume_id, $1 FROM drive WHERE $4::text IS NOT NULL)"
                       " UPDATE volumes SET contents_id = $1"
                       " WHERE id = (SELECT volume_id FROM drive WHERE NOT read_only)",
                       DB_ARGS(DB_TEXT(capture->snapshot.snapshot_id),
                               DB_TEXT(capture->stored->digest), DB_TEXT(capture->drive_id),
                               DB_TEXT(snapshot_id)),
                       err) < 0)
            return -1;
    }
    return 0;
}

/* The drives of a VM that has died are as after a loss of power, which ext4's journal mends. */
static int copy_at_rest(const struct operation *operation, const struct machine *machine,
                        bool resume, struct drive_captures *captures, struct error *err)
{
    bool alive = machine_pause(operation->api, machine, true, err) == 0;
    if (!alive && err->kind != ERROR_PRECONDITION && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (drive_captures_copy(operation, captures, err) < 0 ||
        operation_step(operation, "volume-copied", err) < 0)
        return -1;
    return alive && resume ? machine_tell(operation->api, "Resume", machine, err) : 0;
}

int drives_save(struct operation *operation, const char *project_id, const struct machine *machine,
                bool resume, struct error *err)
{
    struct drive_captures captures;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (announce(operation, project_id, machine, false, &captures, err) < 0 ||
        copy_at_rest(operation, machine, resume, &captures, err) < 0 ||
        drive_captures_store(operation, &captures, err) < 0 ||
        operation_lock(operation, &transaction, err) < 0 ||
        drive_captures_accept(transaction, &captures, NULL, err) < 0)
        return -1;
    return db_commit(&transaction, err);
}
