#pragma once

#include "berth/v1/api.pb-c.h"
#include "lib/db/db.h"
#include "services/api/journal/operation.h"
#include "services/api/node/machine.h"

struct rpc_call;

/* A sandbox's row, and the changes that operations commit to it. */

#define SANDBOX_CREATING BERTH__V1__SANDBOX__STATE__STATE_CREATING
#define SANDBOX_RUNNING BERTH__V1__SANDBOX__STATE__STATE_RUNNING
#define SANDBOX_PAUSED BERTH__V1__SANDBOX__STATE__STATE_PAUSED
#define SANDBOX_SUSPENDED BERTH__V1__SANDBOX__STATE__STATE_SUSPENDED
#define SANDBOX_FAILED BERTH__V1__SANDBOX__STATE__STATE_FAILED
#define SANDBOX_DELETED BERTH__V1__SANDBOX__STATE__STATE_DELETED

/* As the database and JSON write a state, such as "running". */
const char *sandbox_state_name(Berth__V1__Sandbox__State state);
Berth__V1__Sandbox__State sandbox_state_named(const char *name);

struct sandbox {
    Berth__V1__Sandbox *view; /* what its users see */
    Berth__V1__CommandDefaults *template_defaults;
    const char *org_id;
    struct machine machine;  /* its id is empty if it has none */
    const char *snapshot_id; /* the latest state that it can go back to, or empty */
    uint64_t generation;
    Berth__V1__Policy *project_ceiling, *org_ceiling; /* each may be NULL */
};

// clang-format off
#define SANDBOX_VIEW_COLUMNS \
    "s.id, s.seq, s.project_id, s.state, s.reason, s.spec, s.policy, s.parent_id, s.epoch," \
    " s.node_id, s.idle_seconds, s.checkpoint_seconds, s.keep_checkpoints," \
    " s.interrupted," \
    " s.manual_wake, s.awake_seconds, s.suspend_at_expiry, s.retention_seconds, s.annotation, " \
    DB_RFC3339("s.state_since") ", " \
    DB_RFC3339("s.created_at") ", " DB_RFC3339("s.expires_at")
// clang-format on

/* Reads a row that starts with those columns. */
int sandbox_read_view(const struct db_rows *rows, int row, Berth__V1__Sandbox **out,
                      struct error *err);

/* Finds it in any project and any state. */
int sandbox_load(struct db *db, const char *id, struct arena *arena, struct sandbox *out,
                 struct error *err);

/* The one that the operation holds. */
int sandbox_load_held(struct operation *operation, struct sandbox *out, struct error *err);

/* Finds one that the caller may see. */
int sandbox_find(struct rpc_call *call, const char *id, struct sandbox *out, struct error *err);

/* ERROR_NOT_FOUND, alike for an id that is unknown and one that is another project's. */
int sandbox_not_found(const char *id, struct error *err);

/* ERROR_PRECONDITION, saying that a sandbox in this state cannot do that. */
int sandbox_refuse(const struct sandbox *sandbox, const char *action, struct error *err);

bool sandbox_has_vm(const struct sandbox *sandbox);
Berth__V1__Shape sandbox_shape(const struct sandbox *sandbox);

struct sandbox_change {
    Berth__V1__Sandbox__State state;
    const char *reason;
    /* A machine that this operation prepared, which begins a new epoch. The old one is doomed, as
     * it is when the sandbox becomes suspended or deleted. */
    const struct machine *machine;
    bool leaves_node;        /* dooms the old one all the same */
    uint64_t generation;     /* with a new machine */
    const char *snapshot_id; /* NULL keeps the present one, and "" means none */
};

/* Makes the change in a transaction from operation_lock(). */
int sandbox_apply(struct operation *operation, struct db *transaction, const char *id,
                  const struct sandbox_change *change, struct error *err);

/* Ends the operation with its sandbox, as that transaction sees it, for a result. */
int sandbox_succeed(struct operation *operation, struct db **transaction, struct error *err);

/* Locks, applies and succeeds. `change` is NULL if there is nothing to change. */
int sandbox_commit(struct operation *operation, const struct sandbox_change *change,
                   struct error *err);

/* SandboxService.ListSandboxes. */
int sandbox_list(struct rpc_call *call, const Berth__V1__ListSandboxesRequest *request,
                 Berth__V1__ListSandboxesResponse *reply, struct error *err);
