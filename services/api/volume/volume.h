#pragma once

#include "berth/v1/named_volume.pb-c.h"
#include "lib/db/db.h"
#include "lib/text/quantity.h"

struct rpc_call;

/* A volume's row. */

#define VOLUME_NAME_MAX 63
#define VOLUME_DEFAULT_BYTES (10 * GIB)

struct volume {
    Berth__V1__Volume *view; /* what its users see */
    const char *id;
    const char *contents_id; /* the snapshot that it was last stored as */
    bool held;               /* a helper is writing to it */
};

int volume_check_name(const char *name, struct error *err);

/* `least_bytes` is what it has or is cloned from, or zero. */
int volume_check_size(uint64_t bytes, uint64_t least_bytes, struct error *err);

/* Loads it, and until the transaction ends nobody else can begin to use or change it.
 * ERROR_NOT_FOUND alike for a name that is unknown and one that is another project's. */
int volume_lock(struct db *transaction, const char *project_id, const char *name,
                struct arena *arena, struct volume *out, struct error *err);

/* Loads one of the caller's. */
int volume_find(struct rpc_call *call, const char *name, struct volume *out, struct error *err);

/* Begins a transaction, and locks one of the caller's. */
int volume_begin(struct rpc_call *call, const char *name, struct db **out_transaction,
                 struct volume *out, struct error *err);

/* ERROR_PRECONDITION, naming who uses it, if anybody does; readers count unless `only_reads`. */
int volume_check_free(const struct volume *volume, const char *action, bool only_reads,
                      struct error *err);

/* NamedVolumeService's methods. */
int volume_get(struct rpc_call *call, const Berth__V1__VolumeRef *request, Berth__V1__Volume *reply,
               struct error *err);
int volume_list(struct rpc_call *call, const Berth__V1__ListVolumesRequest *request,
                Berth__V1__ListVolumesResponse *reply, struct error *err);
int volume_delete(struct rpc_call *call, const Berth__V1__VolumeRef *request,
                  Berth__V1__Empty *reply, struct error *err);
