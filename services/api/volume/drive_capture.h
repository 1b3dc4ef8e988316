#pragma once

#include "berth/v1/volume.pb-c.h"
#include "services/api/volume/drive.h"

/* Storing a machine's drives. What a writable one holds becomes its volume's contents, in the same
 * transaction for all of them. */

/* Zero has no drives, and the steps then do nothing. */
struct drive_captures {
    struct drive_capture {
        char *drive_id;
        Berth__V1__StoredSnapshot snapshot;
        Berth__V1__StoredSnapshot previous; /* has no id for a drive that was blank */
        Berth__V1__StoreSnapshotResponse *stored;
        bool lost; /* the node no longer has the drive */
    } items[DRIVES_MAX];
    size_t count;
    const char *node_id;
    bool with_memory;
};

/* The steps, in order, for a caller who also captures the guest's memory. Only the second needs the
 * VM to stand still. */
int drive_captures_announce(struct operation *operation, const char *project_id,
                            const struct machine *machine, struct drive_captures *out,
                            struct error *err);
int drive_captures_copy(const struct operation *operation, struct drive_captures *captures,
                        struct error *err);
int drive_captures_store(struct operation *operation, struct drive_captures *captures,
                         struct error *err);
/* In a transaction from operation_lock(). `snapshot_id` is the one with the memory. */
int drive_captures_accept(struct db *transaction, const struct drive_captures *captures,
                          const char *snapshot_id, struct error *err);

/* All of those, for the writable drives alone. The VM, if there still is one, syncs and is paused;
 * with `resume` it runs on during the upload. A drive that the node has lost is passed over. */
int drives_save(struct operation *operation, const char *project_id, const struct machine *machine,
                bool resume, struct error *err);
