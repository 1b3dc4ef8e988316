#pragma once

#include "services/api/sandbox/sandbox.h"

/* Checkpoints: snapshots that users can name, and that outlive their sandbox. */

struct checkpoint {
    Berth__V1__Checkpoint *view;
    const char *snapshot_id;
    /* Its sandbox's. */
    Berth__V1__Sandbox *spec;
    Berth__V1__CommandDefaults *template_defaults;
};

int checkpoint_load(struct db *db, const char *project_id, const char *id, struct arena *arena,
                    struct checkpoint *out, struct error *err);

/* Neither takes a request. */
extern const struct operation_kind checkpoint_operation;
extern const struct operation_kind rolling_operation;

/* SandboxService's methods. */
int checkpoint_get(struct rpc_call *call, const Berth__V1__CheckpointRef *request,
                   Berth__V1__Checkpoint *reply, struct error *err);
int checkpoint_list(struct rpc_call *call, const Berth__V1__ListCheckpointsRequest *request,
                    Berth__V1__ListCheckpointsResponse *reply, struct error *err);
int checkpoint_delete(struct rpc_call *call, const Berth__V1__CheckpointRef *request,
                      Berth__V1__Empty *reply, struct error *err);
