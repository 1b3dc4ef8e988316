#pragma once

#include <stdbool.h>

#include "berth/v1/volume.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

struct api;
struct db;

/* Stored snapshots. A sandbox's rests on a base, and a base on an image. */

/* The owner of the base template's images and bases, which all projects share. */
#define SNAPSHOT_SYSTEM "system"

/* A snapshot and those that it rests on. */
struct snapshot_chain {
    Berth__V1__StoredSnapshot **links; /* with their keys; the image first, the snapshot last */
    size_t count;
    /* Of the last. */
    const char *family_id;
    bool shared; /* an image or a base */
};

/* Makes sure that the snapshot is on the node. Wipe `arena` afterwards, as it holds keys. */
int snapshot_fetch(const struct api *api, const char *node_id, const char *id, struct arena *arena,
                   struct snapshot_chain *out, struct error *err);

/* Makes a disk of a snapshot. The node is sent keys only if it has yet to fetch it. */
int snapshot_clone(const struct api *api, const char *node_id,
                   const Berth__V1__CreateDiskRequest *request, struct arena *arena,
                   Berth__V1__Disk **out, struct error *err);

int snapshot_key(const struct api *api, const char *project_id, struct arena *arena,
                 ProtobufCBinaryData *out, struct error *err);

/* Removes it from the node only. With `unless_cloned`, it stays if it has a disk there. */
int snapshot_evict(const struct api *api, const char *node_id, const char *id, bool unless_cloned,
                   struct error *err);

/* Records what a snapshot takes in the store, for quotas, as it is accepted. `previous` may be
 * NULL. */
int snapshot_weigh(struct db *transaction, const Berth__V1__StoredSnapshot *snapshot,
                   const Berth__V1__StoredSnapshot *previous,
                   const Berth__V1__StoreSnapshotResponse *stored, struct error *err);
