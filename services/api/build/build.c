#include "services/api/build/build.h"

#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/build/builder.h"
#include "services/api/build/record.h"
#include "services/api/build/saved.h"
#include "services/api/journal/journal.h"
#include "services/api/node/base.h"
#include "services/api/node/warm_pool.h"
#include "services/api/sandbox/bounds.h"
#include "services/api/sandbox/policy.h"
#include "services/api/tenancy/auth.h"
#include "services/api/worker.h"

#define BUILDS_MAX 8 /* at once, in one project */
#define BUILD_TIMEOUT_MS (6 * 3600 * 1000L)

struct admission {
    char *out_id;
};

static int check_shape(const Berth__V1__Recipe *recipe, struct error *err)
{
    Berth__V1__CreateSandboxRequest like = BERTH__V1__CREATE_SANDBOX_REQUEST__INIT;
    like.cpus = recipe->cpus;
    like.memory_bytes = recipe->memory_bytes;
    like.disk_bytes = recipe->disk_bytes;
    if (like.cpus)
        like.cpus_choice_case = BERTH__V1__CREATE_SANDBOX_REQUEST__CPUS_CHOICE_CPUS;
    if (like.memory_bytes)
        like.memory_choice_case = BERTH__V1__CREATE_SANDBOX_REQUEST__MEMORY_CHOICE_MEMORY_BYTES;
    if (like.disk_bytes)
        like.disk_choice_case = BERTH__V1__CREATE_SANDBOX_REQUEST__DISK_CHOICE_DISK_BYTES;
    return bounds_check_create(&like, err);
}

int build_start(struct rpc_call *call, const Berth__V1__Recipe *recipe, Berth__V1__Build *reply,
                struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__PlanBuildRequest request = BERTH__V1__PLAN_BUILD_REQUEST__INIT;
    request.project_id = (char *)auth_principal(call)->project_id;
    request.recipe = (Berth__V1__Recipe *)recipe;
    Berth__V1__BuildPlan *plan;
    struct sandbox saved;
    if (check_shape(recipe, err) < 0 ||
        api_call(api->template, "PlanBuild", &request.base, rpc_call_arena(call), &plan, err) < 0 ||
        (*recipe->sandbox_id && sandbox_find(call, recipe->sandbox_id, &saved, err) < 0))
        return -1;

    /* Until it is journalled the build has no id, and no secret is its own. */
    char id[ID_SIZE];
    id_generate(id);
    const struct journal_order order = {
        .kind = &build_operation, .request = &plan->base, .admission = &(struct admission){id}};
    const Berth__V1__Policy *policy = plan->builder_policy;
    if (policy_admit(call, id, policy, err) < 0 || journal_spawn(api, &order, err) < 0)
        return -1;
    if (!plan->unchanged && policy->n_allow + policy->n_secrets > 0)
        policy_record(call, id, policy);
    return record_find(call, id, rpc_call_arena(call), reply, err);
}

/* Stops earlier builds of the same name, so that the last to be asked for is the one that counts.
 */
static int make_way(const Berth__V1__Template *version, struct db *transaction, struct error *err)
{
    if (db_execute(transaction, "SELECT FROM projects WHERE id = $1 FOR NO KEY UPDATE",
                   DB_ARGS(DB_TEXT(version->project_id)), err) < 0)
        return -1;
    int running = db_execute(
        transaction,
        "WITH running AS (SELECT id, template FROM builds b JOIN operations USING (id)"
        " WHERE b.project_id = $1 AND state = 'running'),"
        " replaced AS (UPDATE builds SET stop_code = $3,"
        " stop_cause = 'a later build of the template took its place'"
        " WHERE id IN (SELECT id FROM running WHERE template = $2)) SELECT FROM running",
        DB_ARGS(DB_TEXT(version->project_id), DB_TEXT(version->name), DB_INT(ERROR_CANCELLED)),
        err);
    if (running >= BUILDS_MAX)
        return error_set(err, ERROR_EXHAUSTED, "the project has %d builds running", BUILDS_MAX);
    return running < 0 ? -1 : 0;
}

static int admit_build(struct operation *operation, const void *opaque, struct db *transaction,
                       struct error *err)
{
    const struct admission *admission = opaque;
    const Berth__V1__BuildPlan *plan = operation->request;
    const Berth__V1__Template *version = plan->template_;
    text_format(admission->out_id, ID_SIZE, "%s", operation->id);
    if (make_way(version, transaction, err) < 0)
        return -1;
    return db_execute(
        transaction,
        "WITH version AS (INSERT INTO versions (id, project_id, template)"
        " SELECT $1, $2, $3 WHERE $4::text = $1)"
        " INSERT INTO builds (id, project_id, template, version, upload)"
        " VALUES ($1, $2, $3, $4, $5)",
        DB_ARGS(DB_TEXT(operation->id), DB_TEXT(version->project_id), DB_TEXT(version->name),
                DB_TEXT(plan->unchanged ? version->version : operation->id),
                DB_TEXT(plan->recipe->upload && !plan->unchanged ? "awaited" : "done")),
        err);
}

static int check_job(void *job, struct error *err)
{
    return job_check(job, err);
}

static int make_version(struct job *job, struct error *err)
{
    struct operation *operation = job->operation;
    struct api *api = operation->api;
    Berth__V1__Template *version = job->version;
    version->version = operation->id;
    if ((*job->plan->recipe->sandbox_id ? saved_make_image(job, err)
                                        : builder_make_image(job, err)) < 0 ||
        job_check(job, err) < 0)
        return -1;
    if (job->plan->recipe->start_at_home)
        version->defaults->cwd = "";
    if (api_call(api->template, "RecordVersion", &version->base, NULL, NULL, err) < 0)
        return -1;

    job_say(job,
            *version->start_command ? "Booting it, and running its start command" : "Booting it");
    const struct base_choice choice = {.project_id = version->project_id,
                                       .version = version->version,
                                       .patience = {check_job, job}};
    char base_id[ID_SIZE];
    if (base_ensure(operation, &choice, base_id, err) < 0 ||
        operation_step(operation, "booted", err) < 0 || job_check(job, err) < 0 ||
        warm_pool_note_use(api->db, base_id, err) < 0)
        return -1;
    return 0;
}

static int publish(const struct job *job, struct error *err)
{
    Berth__V1__VersionRef ref = BERTH__V1__VERSION_REF__INIT;
    ref.version = job->version->version;
    ref.tags = job->plan->recipe->tags;
    ref.n_tags = job->plan->recipe->n_tags;
    return api_call(job->operation->api->template, "PublishVersion", &ref.base, NULL, NULL, err);
}

static int set_pool_size(const struct job *job, const char *tag, struct error *err)
{
    Berth__V1__TemplateRef ref = BERTH__V1__TEMPLATE_REF__INIT;
    ref.project_id = job->version->project_id;
    ref.name = arena_printf(&job->operation->arena, "%s:%s", job->version->name, tag);
    if (!ref.name)
        return error_no_memory(err);
    Berth__V1__PoolSize request = BERTH__V1__POOL_SIZE__INIT;
    request.template_ = &ref;
    request.pool_size = job->plan->recipe->pool_size;
    return api_call(job->operation->api->template, "SetPoolSize", &request.base, NULL, NULL, err);
}

/* Tags of one version share its pool. */
static int set_pool_sizes(const struct job *job, struct error *err)
{
    const Berth__V1__Recipe *recipe = job->plan->recipe;
    if (recipe->n_tags == 0)
        return set_pool_size(job, "default", err);
    for (size_t i = 0; i < recipe->n_tags; i++) {
        if (set_pool_size(job, recipe->tags[i], err) < 0)
            return -1;
    }
    return 0;
}

static int run_build(struct operation *operation, struct error *err)
{
    const Berth__V1__BuildPlan *plan = operation->request;
    struct job job = {.operation = operation,
                      .plan = plan,
                      .version = plan->template_,
                      .deadline_ms = clock_now_ms() + BUILD_TIMEOUT_MS};
    if (plan->unchanged)
        job_say(&job, "Nothing has changed since the last build");
    else if (make_version(&job, err) < 0)
        return -1;
    if (publish(&job, err) < 0 ||
        (plan->recipe->pool_choice_case && set_pool_sizes(&job, err) < 0) ||
        operation_conclude(operation, err) < 0)
        return -1;
    worker_nudge(operation->api->workers[WORKER_VERSIONS]);
    return 0;
}

const struct operation_kind build_operation = {
    .name = "build",
    .request_type = &berth__v1__build_plan__descriptor,
    .admit = admit_build,
    .run = run_build,
};
