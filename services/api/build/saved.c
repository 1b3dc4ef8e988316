#include "services/api/build/saved.h"

#include "lib/text/quantity.h"
#include "services/api/api.h"
#include "services/api/journal/journal.h"
#include "services/api/node/base.h"
#include "services/api/sandbox/assignment.h"
#include "services/api/sandbox/mend.h"

static int run_image(struct operation *operation, struct error *err)
{
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    if (!sandbox_has_vm(&sandbox))
        return sandbox_refuse(&sandbox, "save", err);

    struct capture_plan plan = base_image_plan(operation, operation->request);
    plan.machine = &sandbox.machine;
    plan.aside = true;
    plan.resume_aside = sandbox.view->state == SANDBOX_RUNNING;
    struct capture stored;
    if (capture_snapshot(operation, &plan, &stored, err) < 0)
        return -1;
    return operation_conclude(operation, err);
}

const struct operation_kind image_operation = {
    .name = "image",
    .request_type = &berth__v1__template__descriptor,
    .run = run_image,
    .undo = mend_undo,
};

int saved_make_image(struct job *job, struct error *err)
{
    struct operation *operation = job->operation;
    const Berth__V1__Recipe *recipe = job->plan->recipe;
    Berth__V1__Template *version = job->version;
    struct sandbox sandbox;
    if (sandbox_load(operation->api->db, recipe->sandbox_id, &operation->arena, &sandbox, err) < 0)
        return -1;

    const Berth__V1__Sandbox *view = sandbox.view;
    Berth__V1__Shape *shape = version->default_shape;
    shape->cpus = recipe->cpus ? recipe->cpus : view->cpus;
    shape->memory_bytes = recipe->memory_bytes ? recipe->memory_bytes : view->memory_bytes;
    shape->disk_bytes = recipe->disk_bytes ? recipe->disk_bytes : view->disk_bytes;
    version->least_disk_bytes = view->disk_bytes;
    char least[QUANTITY_TEXT_SIZE];
    if (shape->disk_bytes < view->disk_bytes)
        return error_set(err, ERROR_INVALID, "the disk must be at least the sandbox's %s",
                         quantity_format_bytes(view->disk_bytes, least));

    /* Grants are the sandbox's own, so their placeholders stay out of the template. */
    sandbox.view->policy->n_secrets = 0;
    Berth__V1__Identity *identity;
    if (assignment_identity(operation->api, &sandbox, &operation->arena, &identity, err) < 0)
        return -1;
    version->defaults = identity->defaults;

    job_say(job, "Storing the sandbox's disk");
    const struct journal_order order = {
        .kind = &image_operation, .sandbox_id = view->id, .request = &version->base};
    return journal_run(operation->api, &order, err);
}
