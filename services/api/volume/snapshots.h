#pragma once

#include "services/api/volume/volume.h"

/* A volume's snapshots: earlier contents that users can name. */

struct volume_contents {
    const char *id;
    uint64_t size_bytes;
};

int volume_snapshot_load(struct db *db, const struct volume *volume, const char *id,
                         struct arena *arena, struct volume_contents *out, struct error *err);

/* NamedVolumeService's methods. */
int volume_snapshot_take(struct rpc_call *call, const Berth__V1__VolumeRef *request,
                         Berth__V1__VolumeSnapshot *reply, struct error *err);
int volume_snapshot_list(struct rpc_call *call,
                         const Berth__V1__ListVolumeSnapshotsRequest *request,
                         Berth__V1__ListVolumeSnapshotsResponse *reply, struct error *err);
int volume_snapshot_delete(struct rpc_call *call, const Berth__V1__VolumeSnapshotRef *request,
                           Berth__V1__Empty *reply, struct error *err);
int volume_snapshot_restore(struct rpc_call *call, const Berth__V1__VolumeSnapshotRef *request,
                            Berth__V1__Volume *reply, struct error *err);
