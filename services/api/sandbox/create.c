#include "services/api/sandbox/create.h"

#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/base.h"
#include "services/api/node/handover.h"
#include "services/api/node/warm_pool.h"
#include "services/api/sandbox/admission.h"
#include "services/api/sandbox/assignment.h"
#include "services/api/volume/mount.h"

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

/* A base is no state to go back to: that would pass a blank sandbox off as the user's. */
static int commit_from_base(struct operation *operation, const char *base_id,
                            const struct machine *machine, const char *reason, struct error *err)
{
    const struct sandbox_change change = {
        .state = SANDBOX_RUNNING, .reason = reason, .machine = machine, .snapshot_id = ""};
    int new_pool = warm_pool_note_use(operation->api->db, base_id, err);
    if (new_pool < 0 || sandbox_commit(operation, &change, err) < 0)
        return -1;
    if (new_pool || text_equal(reason, CREATE_REASON_POOLED))
        warm_pool_refill_soon(operation->api);
    return 0;
}

static int create_from_base(struct operation *operation, const struct sandbox *sandbox,
                            struct error *err)
{
    char base_id[ID_SIZE];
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
    int kept = *sandbox->machine.id ? handover_finish(operation, &plan, &sandbox->machine, err) : 0;
    if (kept < 0)
        return -1;
    if (kept)
        return commit_from_base(operation, base_id, NULL, CREATE_REASON_POOLED, err);

    struct machine machine;
    int warm = handover_claim(operation, &plan, &machine, err);
    if (warm < 0 || (!warm && machine_launch(operation, &plan, &machine, err) < 0))
        return -1;
    const char *restored = *sandbox->snapshot_id
                               ? "restored from its base"
                               : "restored from a base that was booted for this size";
    return commit_from_base(operation, base_id, &machine, warm ? CREATE_REASON_POOLED : restored,
                            err);
}

static int run_create(struct operation *operation, struct error *err)
{
    /* Until its row is read, the sandbox may be one that its caller already has. */
    operation->persists |= operation->interrupted;
    struct sandbox sandbox;
    if (sandbox_load_held(operation, &sandbox, err) < 0)
        return -1;
    operation->persists = sandbox.view->state == SANDBOX_RUNNING;
    return *sandbox.view->parent_id ? create_from_checkpoint(operation, &sandbox, err)
                                    : create_from_base(operation, &sandbox, err);
}

const struct operation_kind create_operation = {
    .name = "create",
    .request_type = &berth__v1__create_sandbox_request__descriptor,
    .result_type = &berth__v1__sandbox__descriptor,
    .enter = admission_enter,
    .run = run_create,
};
