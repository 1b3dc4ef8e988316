#include "services/api/sandbox/admission.h"

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/journal/journal.h"
#include "services/api/journal/ledger.h"
#include "services/api/node/base.h"
#include "services/api/node/roster.h"
#include "services/api/sandbox/bounds.h"
#include "services/api/sandbox/checkpoint.h"
#include "services/api/sandbox/create.h"
#include "services/api/sandbox/policy.h"
#include "services/api/tenancy/auth.h"
#include "services/api/volume/mount.h"

/* More tries at starting a sandbox that its caller already has. */
#define HANDED_OUT_ATTEMPTS 5

/* A request that has been checked, and all that its row needs. */
struct admission {
    const Berth__V1__CreateSandboxRequest *request;
    Berth__V1__Sandbox *spec;
    Berth__V1__CommandDefaults *template_defaults;
    Berth__V1__Policy policy;
    const char *snapshot_id; /* NULL for a base that has yet to be booted */
    const char *parent_id;
    bool fits_pool; /* a pooled machine will do as it is */
    struct mount_specs mounts;
};

static int start_from_template(struct rpc_call *call, struct admission *admission,
                               struct error *err)
{
    const Berth__V1__CreateSandboxRequest *request = admission->request;
    Berth__V1__Shape asked = BERTH__V1__SHAPE__INIT;
    asked.cpus = request->cpus;
    asked.memory_bytes = request->memory_bytes;
    asked.disk_bytes = request->disk_bytes;
    Berth__V1__BasePlan *plan;
    const struct base_choice choice = {.project_id = auth_principal(call)->project_id,
                                       .template =
                                           *request->template_ ? request->template_ : "base",
                                       .shape = &asked,
                                       .may_recall = true};
    if (base_plan(rpc_call_context(call), &choice, rpc_call_arena(call), &plan, err) < 0)
        return -1;

    Berth__V1__Sandbox *spec = arena_message(rpc_call_arena(call), &berth__v1__sandbox__descriptor);
    if (!spec)
        return error_no_memory(err);
    spec->template_ = plan->template_->name;
    spec->template_version = plan->template_->version;
    spec->cpus = plan->shape->cpus;
    spec->memory_bytes = plan->shape->memory_bytes;
    spec->disk_bytes = plan->shape->disk_bytes;
    admission->spec = spec;
    admission->template_defaults = plan->template_->defaults;
    admission->snapshot_id = *plan->source->snapshot_id ? plan->source->snapshot_id : NULL;
    admission->fits_pool = admission->snapshot_id && admission->mounts.count == 0 &&
                           plan->shape->disk_bytes == plan->source->shape->disk_bytes;
    return 0;
}

static int start_from_checkpoint(struct rpc_call *call, struct admission *admission,
                                 struct error *err)
{
    const struct api *api = rpc_call_context(call);
    const Berth__V1__CreateSandboxRequest *request = admission->request;
    struct checkpoint checkpoint;
    if (checkpoint_load(api->db, auth_principal(call)->project_id, request->checkpoint_id,
                        rpc_call_arena(call), &checkpoint, err) < 0)
        return -1;

    Berth__V1__Sandbox *spec = checkpoint.spec;
    if ((*request->template_ && !text_equal(request->template_, spec->template_)) ||
        (request->cpus && request->cpus != spec->cpus) ||
        (request->memory_bytes && request->memory_bytes != spec->memory_bytes) ||
        (request->disk_bytes && request->disk_bytes < spec->disk_bytes))
        return error_set(err, ERROR_INVALID,
                         "a checkpoint fixes the template, cpus and memory, and its disk can only "
                         "grow");
    if (request->disk_bytes)
        spec->disk_bytes = request->disk_bytes;
    admission->spec = spec;
    admission->template_defaults = checkpoint.template_defaults;
    admission->snapshot_id = checkpoint.snapshot_id;
    admission->parent_id = checkpoint.view->sandbox_id;
    return 0;
}

/* The request's variables go over a checkpoint's, and its labels replace a checkpoint's. */
static int take_env_and_labels(struct admission *admission, struct arena *arena, struct error *err)
{
    const Berth__V1__CreateSandboxRequest *request = admission->request;
    Berth__V1__Sandbox *spec = admission->spec;
    Berth__V1__Sandbox__EnvEntry **env = arena_messages(
        arena, &berth__v1__sandbox__env_entry__descriptor, spec->n_env + request->n_env);
    spec->labels =
        arena_messages(arena, &berth__v1__sandbox__labels_entry__descriptor, request->n_labels);
    if (!env || !spec->labels)
        return error_no_memory(err);

    for (size_t i = 0; i < spec->n_env; i++)
        env[i] = spec->env[i];
    spec->env = env;
    for (size_t i = 0; i < request->n_env; i++) {
        size_t at = 0;
        while (at < spec->n_env && !text_equal(env[at]->key, request->env[i]->key))
            at++;
        spec->n_env += at == spec->n_env;
        env[at]->key = request->env[i]->key;
        env[at]->value = request->env[i]->value;
    }
    spec->n_labels = request->n_labels;
    for (size_t i = 0; i < request->n_labels; i++) {
        spec->labels[i]->key = request->labels[i]->key;
        spec->labels[i]->value = request->labels[i]->value;
    }
    return 0;
}

int admission_serve(struct rpc_call *call, const Berth__V1__CreateSandboxRequest *request,
                    Berth__V1__Sandbox *reply, struct error *err)
{
    char id[ID_SIZE];
    id_generate(id);
    struct admission admission = {.request = request, .policy = POLICY_OF(request)};
    if (bounds_check_create(request, err) < 0 ||
        mount_specs_parse(request->volumes, request->n_volumes, rpc_call_arena(call),
                          &admission.mounts, err) < 0 ||
        policy_admit(call, id, &admission.policy, err) < 0 ||
        (*request->checkpoint_id ? start_from_checkpoint(call, &admission, err)
                                 : start_from_template(call, &admission, err)) < 0 ||
        take_env_and_labels(&admission, rpc_call_arena(call), err) < 0)
        return -1;
    if (*request->user)
        admission.template_defaults->user = request->user;
    admission.spec->volumes = admission.mounts.texts;
    admission.spec->n_volumes = admission.mounts.count;

    const struct journal_order order = {.kind = &create_operation,
                                        .sandbox_id = id,
                                        .request = &request->base,
                                        .admission = &admission};
    if (journal_serve(call, &order, &reply->base, err) < 0)
        return -1;
    if (admission.policy.n_allow + admission.policy.n_secrets > 0)
        policy_record(call, id, &admission.policy);
    return 0;
}

/* One statement journals the operation, adds the sandbox and, if `nominee` is a pooled machine,
 * makes that the sandbox's. */
static int insert(struct operation *operation, const struct admission *admission,
                  const char *nominee, struct db *db, Berth__V1__Sandbox **out, struct error *err)
{
    const Berth__V1__CreateSandboxRequest *request = admission->request;
    AUTO(buffer_free) struct buffer labels = {0};
    buffer_append_text(&labels, "");
    for (size_t i = 0; i < request->n_labels; i++)
        buffer_printf(&labels, "%s%s=%s", i ? "\n" : "", request->labels[i]->key,
                      request->labels[i]->value);
    if (buffer_check(&labels, err) < 0)
        return -1;

    uint64_t idle = request->idle_choice_case ? request->idle_seconds : DEFAULT_IDLE_SECONDS;
    uint32_t keep =
        request->keep_checkpoints ? request->keep_checkpoints : DEFAULT_KEEP_CHECKPOINTS;
    struct db_rows rows;
    if (db_query(db,
                 "INSERT INTO sandboxes AS s (id, project_id, operation_id, spec, labels, defaults,"
                 " policy, snapshot_id, parent_id, idle_seconds, checkpoint_seconds,"
                 " keep_checkpoints, manual_wake, awake_seconds, suspend_at_expiry,"
                 " retention_seconds, annotation, quota_cpus, quota_memory, quota_disk,"
                 " node_id, machine_id, epoch, state, reason, expires_at)"
                 " SELECT $4, $3, $1, $9, string_to_array($10, E'\\n'), $11, $12, $13, $14, $15,"
                 " $16, $17, $18, $19, $20, $21, $22, $23, $24, $25,"
                 " node, CASE WHEN node IS NOT NULL THEN $27 END, (node IS NOT NULL)::integer,"
                 " CASE WHEN node IS NULL THEN 'creating' ELSE 'running' END,"
                 " CASE WHEN node IS NULL THEN $6 ELSE '" CREATE_REASON_POOLED "' END,"
                 " now() + interval '1 second' * coalesce(nullif($26::bigint, 0),"
                 " CASE WHEN node IS NOT NULL THEN nullif($19::bigint, 0) END)"
                 " FROM hand_out_machine($27, $13, $1, $4, $24) AS node,"
                 " journal_operation($1, $2, $3, $4, $5, $6, $7,"
                 " CASE WHEN node IS NULL THEN $8::integer ELSE $28 END)"
                 " RETURNING " SANDBOX_VIEW_COLUMNS,
                 DB_ARGS(LEDGER_ARGS(operation), DB_MESSAGE(admission->spec), DB_TEXT(labels.data),
                         DB_MESSAGE(admission->template_defaults), DB_MESSAGE(&admission->policy),
                         DB_TEXT(admission->snapshot_id), DB_TEXT(admission->parent_id),
                         DB_INT(idle), DB_INT(request->checkpoint_seconds), DB_INT(keep),
                         DB_BOOL(request->manual_wake), DB_INT(request->awake_seconds),
                         DB_BOOL(request->suspend_at_expiry), DB_INT(request->retention_seconds),
                         DB_TEXT(request->annotation), DB_INT(admission->spec->cpus),
                         DB_INT(admission->spec->memory_bytes), DB_INT(admission->spec->disk_bytes),
                         DB_INT(request->lifetime_seconds), DB_TEXT(nominee),
                         DB_INT(HANDED_OUT_ATTEMPTS)),
                 &operation->arena, &rows, err) >= 0)
        return sandbox_read_view(&rows, 0, out, err);
    if (err->kind == ERROR_PRECONDITION)
        return error_set(err, ERROR_NOT_FOUND, "the project or checkpoint was deleted meanwhile");
    /* A deadlock. Nothing would wake this call if it waited its turn. */
    if (err->kind == ERROR_CONFLICT)
        err->kind = ERROR_UNAVAILABLE;
    return -1;
}

static int insert_with_mounts(struct operation *operation, const struct admission *admission,
                              struct error *err)
{
    Berth__V1__Sandbox *view;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (db_begin(operation->api->db, &transaction, err) < 0 ||
        insert(operation, admission, NULL, transaction, &view, err) < 0 ||
        mounts_admit(operation, &admission->mounts, transaction, err) < 0)
        return -1;
    return db_commit(&transaction, err);
}

int admission_enter(struct operation *operation, const void *opaque, struct error *err)
{
    const struct admission *admission = opaque;
    if (admission->mounts.count > 0)
        return insert_with_mounts(operation, admission, err);

    char nominee[ID_SIZE];
    bool has_nominee = admission->fits_pool && operation->caller_waits &&
                       roster_pop(operation->api, admission->snapshot_id, nominee);
    Berth__V1__Sandbox *view;
    if (insert(operation, admission, has_nominee ? nominee : NULL, operation->api->db, &view, err) <
        0) {
        if (has_nominee)
            roster_put_back(operation->api, admission->snapshot_id, nominee);
        return -1;
    }
    if (view->state == SANDBOX_RUNNING) {
        operation->answer = &view->base;
        operation->attempts_left = HANDED_OUT_ATTEMPTS;
    }
    return 0;
}
