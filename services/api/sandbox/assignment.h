#pragma once

#include "services/api/node/machine.h"
#include "services/api/sandbox/sandbox.h"
#include "services/api/vault/grants.h"

/* What a machine is told about its sandbox. Authority never comes from a snapshot: all of this is
 * read from the database and the credential service each time. */

int assignment_identity(struct api *api, const struct sandbox *sandbox, struct arena *arena,
                        Berth__V1__Identity **out, struct error *err);

int assignment_network(const struct sandbox *sandbox, struct arena *arena,
                       Berth__V1__SetNetworkPolicyRequest **out, struct error *err);

/* A plan with both, for a new machine that starts from `snapshot_id`. */
int assignment_plan(struct api *api, const struct sandbox *sandbox, const char *snapshot_id,
                    struct arena *arena, struct machine_plan *out, struct error *err);

/* Gives the sandbox a generation later than any before, for a machine that goes back in time. */
int assignment_rewind(struct api *api, struct sandbox *sandbox, struct error *err);

/* The sandbox, as the vault knows it. */
struct grants_sandbox assignment_owner(const struct sandbox *sandbox);
