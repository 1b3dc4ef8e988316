#include "services/api/build/builder.h"

#include <string.h>
#include <sys/param.h>

#include "lib/config/config.h"
#include "lib/json/protojson.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/file.h"
#include "lib/text/buffer.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/build/upload.h"
#include "services/api/node/base.h"
#include "services/api/node/capture.h"
#include "services/api/node/command.h"
#include "services/api/node/reaper.h"
#include "services/api/sandbox/assignment.h"

#define TOOLS_FOLDER "/opt/builder"
#define PROGRAM "exec python3 " TOOLS_FOLDER "/build.py"
#define CHECK_EVERY_MS 500
#define TIDY_TIMEOUT_MS 600000
#define DEFAULTS_MAX_BYTES (128 * KIB)

struct builder {
    struct job *job;
    struct operation *operation;
    Berth__V1__Shape shape;
    const char *tools; /* as in build_caches */
    char source_id[ID_SIZE];
    bool is_cached;
    Berth__V1__Grants *grants;
    struct machine machine;
};

static int choose_source(struct builder *builder, struct error *err)
{
    struct operation *operation = builder->operation;
    char path[PATH_MAX];
    AUTO(buffer_free) struct buffer digest = {0};
    if (file_path(path, err, "%s/builder.digest", config_share_dir()) < 0 ||
        file_read(path, KIB, &digest, err) < 0)
        return error_set(err, ERROR_PRECONDITION, "the builder's tools are not installed: %s",
                         err->message);
    Berth__V1__BasePlan *base;
    if (base_plan(operation->api, &(struct base_choice){.template = "base"}, &operation->arena,
                  &base, err) < 0)
        return -1;
    builder->tools =
        arena_printf(&operation->arena, "%s %s", base->template_->version, digest.data);

    const Berth__V1__Template *version = builder->job->version;
    struct db_rows rows;
    if (db_query(operation->api->db,
                 "SELECT id, disk_bytes FROM build_caches c JOIN snapshots ON id = snapshot_id"
                 " WHERE c.project_id = $1 AND template = $2 AND tools = $3 AND NOT $4",
                 DB_ARGS(DB_TEXT(version->project_id), DB_TEXT(version->name),
                         DB_TEXT(builder->tools), DB_BOOL(builder->job->plan->recipe->no_cache)),
                 &operation->arena, &rows, err) < 0)
        return -1;
    builder->is_cached = rows.count > 0;
    if (!builder->is_cached)
        return base_ensure_image(operation, base, builder->source_id, err);
    TEXT_COPY(builder->source_id, db_text(&rows, 0, 0));
    builder->shape.disk_bytes = MAX(builder->shape.disk_bytes, (uint64_t)db_int(&rows, 0, 1));
    return 0;
}

/* The gateway, the vault and the audit log know the builder as a sandbox with the build's id. */
static int plan_machine(struct builder *builder, struct machine_plan *out, struct error *err)
{
    struct operation *operation = builder->operation;
    Berth__V1__Sandbox *view = arena_message(&operation->arena, &berth__v1__sandbox__descriptor);
    if (!view)
        return error_no_memory(err);
    view->id = operation->id;
    view->project_id = builder->job->version->project_id;
    view->policy = builder->job->plan->builder_policy;
    Berth__V1__CommandDefaults defaults = BERTH__V1__COMMAND_DEFAULTS__INIT;
    struct sandbox sandbox = {.view = view, .template_defaults = &defaults};

    struct db_rows rows;
    if (db_query(operation->api->db,
                 "SELECT org_id, p.ceiling, o.ceiling FROM projects p JOIN orgs o ON o.id = org_id"
                 " WHERE p.id = $1",
                 DB_ARGS(DB_TEXT(view->project_id)), &operation->arena, &rows, err) < 0)
        return -1;
    sandbox.org_id = db_text(&rows, 0, 0);
    sandbox.project_ceiling = db_message(&rows, 0, 1, &berth__v1__policy__descriptor);
    sandbox.org_ceiling = db_message(&rows, 0, 2, &berth__v1__policy__descriptor);
    if (!sandbox.project_ceiling != db_is_null(&rows, 0, 1) ||
        !sandbox.org_ceiling != db_is_null(&rows, 0, 2))
        return error_set(err, ERROR_INTERNAL, "the project's ceilings cannot be read");

    *out = (struct machine_plan){.sandbox_id = view->id,
                                 .snapshot_id = builder->source_id,
                                 .shape = builder->shape,
                                 .boot = true};
    if (assignment_network(&sandbox, &operation->arena, &out->assignment.network, err) < 0 ||
        assignment_identity(operation->api, &sandbox, &operation->arena, &out->assignment.identity,
                            err) < 0)
        return -1;
    return grants_refresh(operation->api, assignment_owner(&sandbox), view->policy,
                          &operation->arena, &builder->grants, err);
}

static int plan_parents(const struct builder *builder, struct drive_plans *out, struct error *err)
{
    struct operation *operation = builder->operation;
    const Berth__V1__BuildPlan *plan = builder->job->plan;
    for (size_t i = 0; i < plan->n_parents && i < DRIVES_MAX; i++) {
        const struct base_choice choice = {.project_id = plan->parents[i]->project_id,
                                           .version = plan->parents[i]->version};
        char *image_id = arena_alloc(&operation->arena, ID_SIZE, 1);
        Berth__V1__BasePlan *parent;
        if (!image_id)
            return error_no_memory(err);
        if (base_plan(operation->api, &choice, &operation->arena, &parent, err) < 0 ||
            base_ensure_image(operation, parent, image_id, err) < 0)
            return -1;
        out->items[out->count++] = (struct drive_plan){.volume_id = choice.version,
                                                       .contents_id = image_id,
                                                       .captured_id = "",
                                                       .read_only = true};
    }
    return 0;
}

static int start(struct builder *builder, struct error *err)
{
    struct job *job = builder->job;
    struct machine_plan plan;
    if (choose_source(builder, err) < 0 || plan_machine(builder, &plan, err) < 0 ||
        plan_parents(builder, &plan.drives, err) < 0)
        return -1;
    job_say(job, builder->is_cached ? "Starting a builder, with the cache" : "Starting a builder");
    if (machine_launch(builder->operation, &plan, &builder->machine, err) < 0 ||
        job_check(job, err) < 0 ||
        (!builder->is_cached &&
         upload_tools(job, &builder->machine, "builder.tar", TOOLS_FOLDER, err) < 0))
        return -1;
    return upload_await(job, &builder->machine, err);
}

static int write_order(const struct builder *builder, struct buffer *out, struct error *err)
{
    const Berth__V1__BuildPlan *plan = builder->job->plan;
    const Berth__V1__Grants *grants = builder->grants;
    Berth__V1__BuilderOrder order = BERTH__V1__BUILDER_ORDER__INIT;
    order.recipe = plan->recipe;
    order.n_parents = plan->n_parents;
    order.parents = plan->parents;
    order.disk_bytes = builder->job->version->default_shape->disk_bytes;
    order.placeholders = arena_alloc(&builder->operation->arena, grants->n_grants, sizeof(char *));
    if (!order.placeholders)
        return error_no_memory(err);
    for (size_t i = 0; i < grants->n_grants; i++) {
        if (*grants->grants[i]->env)
            order.placeholders[order.n_placeholders++] = grants->grants[i]->env;
    }
    return protojson_write(&order.base, out, err);
}

/* Logs the program's standard error, and gathers its standard output. */
static int follow(struct job *job, struct rpc_stream *stream, struct buffer *report,
                  struct error *err)
{
    for (int64_t check_at_ms = 0;;) {
        if (clock_now_ms() >= check_at_ms) {
            if (job_check(job, err) < 0)
                return -1;
            check_at_ms = clock_now_ms() + CHECK_EVERY_MS;
        }
        if (!rpc_stream_wait(stream, check_at_ms))
            continue;
        Berth__V1__ProcessEvent *event;
        int count = rpc_stream_receive(stream, &event, err);
        if (count <= 0)
            return count < 0 ? error_wrap(err, "the builder was lost") : buffer_check(report, err);
        if (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_STDERR)
            job_log(job, event->stderr.data, event->stderr.len);
        if (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_STDOUT)
            buffer_append(report, event->stdout.data, event->stdout.len);
        if (report->size > PROTOJSON_SIZE_MAX)
            return error_set(err, ERROR_EXHAUSTED, "the builder's report is larger than 1 MiB");
        if (event->event_case == BERTH__V1__PROCESS_EVENT__EVENT_EXIT && event->exit->code != 0)
            return error_set(err, ERROR_PRECONDITION, "the builder ended with status %d%s",
                             event->exit->code,
                             event->exit->out_of_memory ? ", out of memory" : "");
    }
}

static int run_steps(struct builder *builder, Berth__V1__BuilderReport *report, struct error *err)
{
    AUTO(buffer_free) struct buffer order = {0};
    AUTO(buffer_free) struct buffer answer = {0};
    if (write_order(builder, &order, err) < 0)
        return -1;
    Berth__V1__Command command = command_line(&builder->machine, PROGRAM);
    command.stdin = (ProtobufCBinaryData){order.size, (uint8_t *)order.data};
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    struct rpc_stub stub;
    if (command_stub(builder->operation->api, &builder->machine, &stub, err) < 0 ||
        rpc_stream_request(stub, "Start", &command.base, NULL, &stream, err) < 0 ||
        follow(builder->job, stream, &answer, err) < 0)
        return -1;
    if (protojson_read(answer.data, answer.size, &report->base, &builder->operation->arena, err) <
        0)
        return error_wrap(err, "the builder's report");
    return 0;
}

static int store_image(struct builder *builder, const Berth__V1__BuilderReport *report,
                       struct error *err)
{
    Berth__V1__Template *version = builder->job->version;
    if (!report->defaults || report->disk_bytes > version->default_shape->disk_bytes)
        return error_set(err, ERROR_INVALID, "the builder's report describes no disk that fits");
    if (protobuf_c_message_get_packed_size(&report->defaults->base) > DEFAULTS_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "the image's environment is larger than 128 KiB");
    version->defaults = report->defaults;
    version->least_disk_bytes = report->disk_bytes;

    job_say(builder->job, "Storing the disk");
    Berth__V1__ExtractImageRequest pieces = BERTH__V1__EXTRACT_IMAGE_REQUEST__INIT;
    pieces.size_bytes = report->disk_bytes;
    pieces.n_extents = report->n_extents;
    pieces.extents = report->extents;
    struct capture_plan plan = base_image_plan(builder->operation, version);
    plan.machine = &builder->machine;
    plan.extract = &pieces;
    struct capture stored;
    return capture_snapshot(builder->operation, &plan, &stored, err);
}

/* Only a builder whose program ran to its end gets here, so no half-made step is kept. */
static int keep_cache(struct builder *builder, struct error *err)
{
    struct operation *operation = builder->operation;
    const Berth__V1__Template *version = builder->job->version;
    Berth__V1__Command tidy = command_line(&builder->machine, PROGRAM " tidy");
    tidy.timeout_ms = TIDY_TIMEOUT_MS;
    Berth__V1__CommandResult *result;
    if (command_run(operation->api, &builder->machine, &tidy, &operation->arena, &result, err) < 0)
        return -1;
    if (result->exit_code != 0) {
        job_log(builder->job, result->stderr.data, result->stderr.len);
        return db_execute(operation->api->db,
                          "DELETE FROM build_caches WHERE project_id = $1 AND template = $2",
                          DB_ARGS(DB_TEXT(version->project_id), DB_TEXT(version->name)), err);
    }

    const struct capture_plan plan = {.project_id = version->project_id,
                                      .place = "caches",
                                      .shape = builder->shape,
                                      .machine = &builder->machine,
                                      .mode = CAPTURE_DISK_ONLY};
    struct capture cache;
    if (machine_pause(operation->api, &builder->machine, true, err) < 0 ||
        capture_snapshot(operation, &plan, &cache, err) < 0)
        return -1;
    return db_execute(operation->api->db,
                      "INSERT INTO build_caches (project_id, template, tools, snapshot_id)"
                      " VALUES ($1, $2, $3, $4) ON CONFLICT (project_id, template)"
                      " DO UPDATE SET tools = $3, snapshot_id = $4, saved_at = now()",
                      DB_ARGS(DB_TEXT(version->project_id), DB_TEXT(version->name),
                              DB_TEXT(builder->tools), DB_TEXT(cache.snapshot_id)),
                      err);
}

static int dismiss(const struct builder *builder, struct error *err)
{
    const struct operation *operation = builder->operation;
    if (db_execute(operation->api->db, "UPDATE machines SET state = 'doomed' WHERE id = $1",
                   DB_ARGS(DB_TEXT(builder->machine.id)), err) < 0)
        return -1;
    return reaper_clear_operation(operation->api, operation->id, err);
}

int builder_make_image(struct job *job, struct error *err)
{
    struct builder builder = {
        .job = job, .operation = job->operation, .shape = *job->plan->builder_shape};
    Berth__V1__BuilderReport report = BERTH__V1__BUILDER_REPORT__INIT;
    if (start(&builder, err) < 0 || run_steps(&builder, &report, err) < 0 ||
        operation_step(job->operation, "built", err) < 0 ||
        (!*report.error && store_image(&builder, &report, err) < 0))
        return -1;

    /* The steps before one that failed are worth keeping too. */
    if (job->plan->recipe->dockerfile.len > 0 && keep_cache(&builder, err) < 0) {
        error_prefix(err, "The cache was not kept");
        job_say(job, err->message);
    }
    if (*report.error)
        return error_set(err, ERROR_INVALID, "%s", report.error);
    return dismiss(&builder, err);
}
