#include "services/api/sandbox/create.h"

#include <string.h>

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/node/base.h"
#include "services/api/node/warm_pool.h"
#include "services/api/sandbox/assignment.h"
#include "services/api/sandbox/bounds.h"
#include "services/api/sandbox/checkpoint.h"
#include "services/api/sandbox/policy.h"
#include "services/api/tenancy/auth.h"
#include "services/api/volume/mount.h"
#include "services/api/worker.h"

/* A request that has been checked, and all that its row needs. */
struct admission {
    const Berth__V1__CreateSandboxRequest *request;
    Berth__V1__Sandbox *spec;
    Berth__V1__CommandDefaults *template_defaults;
    Berth__V1__Policy policy;
    const char *snapshot_id; /* NULL for a base that has yet to be booted */
    const char *parent_id;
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
                                       .shape = &asked};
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

int create_serve(struct rpc_call *call, const Berth__V1__CreateSandboxRequest *request,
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
    if (admission.policy.n_allow + admission.policy.n_secrets > 0 &&
        (!*reply->id || text_equal(reply->id, id)))
        policy_record(call, id, &admission.policy);
    return 0;
}

static int admit_create(struct operation *operation, const void *opaque, struct db *transaction,
                        struct error *err)
{
    const struct admission *admission = opaque;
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
    if (db_execute(transaction,
                   "INSERT INTO sandboxes (id, project_id, operation_id, reason, spec, labels,"
                   " defaults, policy, snapshot_id, parent_id, idle_seconds, checkpoint_seconds,"
                   " keep_checkpoints, expires_at, manual_wake, awake_seconds, suspend_at_expiry,"
                   " retention_seconds, annotation, quota_cpus, quota_memory, quota_disk)"
                   " VALUES ($1, $2, $3, 'on request', $4,"
                   " string_to_array($5, E'\\n'), $6, $7, $8, $9, $10, $11, $12,"
                   " now() + nullif($13, 0) * interval '1 second', $14, $15, $16, $17, $18,"
                   " $19, $20, $21)",
                   DB_ARGS(DB_TEXT(operation->sandbox_id), DB_TEXT(operation->project_id),
                           DB_TEXT(operation->id), DB_MESSAGE(admission->spec),
                           DB_TEXT(labels.data), DB_MESSAGE(admission->template_defaults),
                           DB_MESSAGE(&admission->policy), DB_TEXT(admission->snapshot_id),
                           DB_TEXT(admission->parent_id), DB_INT(idle),
                           DB_INT(request->checkpoint_seconds), DB_INT(keep),
                           DB_INT(request->lifetime_seconds), DB_BOOL(request->manual_wake),
                           DB_INT(request->awake_seconds), DB_BOOL(request->suspend_at_expiry),
                           DB_INT(request->retention_seconds), DB_TEXT(request->annotation),
                           DB_INT(admission->spec->cpus), DB_INT(admission->spec->memory_bytes),
                           DB_INT(admission->spec->disk_bytes)),
                   err) >= 0)
        return mounts_admit(operation, &admission->mounts, transaction, err);
    if (err->kind == ERROR_PRECONDITION)
        return error_set(err, ERROR_NOT_FOUND, "the project or checkpoint was deleted meanwhile");
    return -1;
}

static int create_from_checkpoint(struct operation *operation, struct sandbox *sandbox,
                                  struct error *err)
{
    struct machine_plan plan;
    struct machine machine;
    if (assignment_rewind(operation->api, sandbox, err) < 0 ||
        assignment_plan(operation->api, sandbox, sandbox->snapshot_id, &operation->arena, &plan,
                        err) < 0)
        return -1;
    /* Memory with another sandbox's volumes mounted is of no use to this one, now or later. */
    int had_volumes = mounts_were_captured(operation->api->db, sandbox->snapshot_id, err);
    if (had_volumes < 0)
        return -1;
    const Berth__V1__CreateSandboxRequest *request = operation->request;
    plan.boot = request->boot || had_volumes;
    if (machine_launch(operation, &plan, &machine, err) < 0)
        return err->kind == ERROR_PRECONDITION && !plan.boot
                   ? error_set(err, err->kind, "%s; --boot boots from the checkpoint's disk",
                               err->message)
                   : -1;
    const struct sandbox_change change = {.state = SANDBOX_RUNNING,
                                          .reason = plan.boot ? "booted from a checkpoint's disk"
                                                              : "restored from a checkpoint",
                                          .machine = &machine,
                                          .generation = sandbox->generation,
                                          .snapshot_id = had_volumes ? "" : NULL};
    return sandbox_commit(operation, &change, err);
}

static int create_from_base(struct operation *operation, const struct sandbox *sandbox,
                            struct error *err)
{
    char base_id[ID_SIZE];
    struct machine machine;
    Berth__V1__Shape shape = sandbox_shape(sandbox);
    TEXT_COPY(base_id, sandbox->snapshot_id);
    const struct base_choice choice = {.project_id = sandbox->view->project_id,
                                       .version = sandbox->view->template_version,
                                       .shape = &shape};
    if (!*base_id && base_ensure(operation, &choice, base_id, err) < 0)
        return -1;

    struct machine_plan plan;
    if (assignment_plan(operation->api, sandbox, base_id, &operation->arena, &plan, err) < 0)
        return -1;
    int warm = warm_pool_claim(operation, &plan, &machine, err);
    if (warm < 0 || (!warm && machine_launch(operation, &plan, &machine, err) < 0))
        return -1;

    /* A base is no state to go back to: that would pass a blank sandbox off as the user's. */
    struct sandbox_change change = {
        .state = SANDBOX_RUNNING, .machine = &machine, .snapshot_id = ""};
    if (warm)
        change.reason = "taken from the warm pool";
    else if (*sandbox->snapshot_id)
        change.reason = "restored from its base";
    else
        change.reason = "restored from a base that was booted for this size";
    AUTO(db_rollback) struct db *transaction = NULL;
    if (operation_lock(operation, &transaction, err) < 0 ||
        sandbox_apply(operation, transaction, operation->sandbox_id, &change, err) < 0)
        return -1;
    int new_pool = warm_pool_note_use(transaction, base_id, err);
    if (new_pool < 0 || sandbox_succeed(operation, &transaction, err) < 0)
        return -1;
    if (warm || new_pool)
        worker_nudge(operation->api->workers[WORKER_POOL]);
    return 0;
}

static int run_create(struct operation *operation, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    return *sandbox.view->parent_id ? create_from_checkpoint(operation, &sandbox, err)
                                    : create_from_base(operation, &sandbox, err);
}

const struct operation_kind create_operation = {
    .name = "create",
    .request_type = &berth__v1__create_sandbox_request__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .admit = admit_create,
    .run = run_create,
};
