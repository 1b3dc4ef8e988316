#pragma once

#include "services/api/sandbox/sandbox.h"
#include "services/api/volume/mount_spec.h"

/* Sandboxes' claims on volumes. For a sandbox with none, nothing here asks the database. */

/* Claims the volumes for the operation's new sandbox, in the transaction that adds it. */
int mounts_admit(struct operation *operation, const struct mount_specs *specs,
                 struct db *transaction, struct error *err);

/* Gives a fork's child its parent's, which are all read-only. */
int mounts_inherit(struct db *transaction, const struct sandbox *parent, const char *child_id,
                   struct error *err);

/* The drives of a new machine for the sandbox, which starts from `snapshot_id`. */
int mounts_plan(struct db *db, const struct sandbox *sandbox, const char *snapshot_id,
                struct arena *arena, struct drive_plans *out, struct error *err);

/* Returns 1 if the snapshot's guest had volumes mounted, or 0. */
int mounts_were_captured(struct db *db, const char *snapshot_id, struct error *err);

/* The first mount that it can write to, as "NAME:/path", or NULL. */
const char *mounts_writable(const struct sandbox *sandbox);
