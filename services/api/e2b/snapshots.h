#pragma once

#include "services/api/e2b/name.h"

/* E2B's snapshots: checkpoints with names, which serve as templates' names do. */

struct e2b_snapshot {
    const char *checkpoint_id;
    bool boot; /* it stands for the disk alone */
};

/* Returns 1, or 0 if no snapshot has the name. */
int e2b_snapshot_find(struct e2b_call *call, const struct e2b_name *name, struct e2b_snapshot *out,
                      struct error *err);

/* Deletes the one with that tag, or without a tag all of the name. Returns how many there were. */
int e2b_snapshot_delete(struct e2b_call *call, const struct e2b_name *name, struct error *err);
