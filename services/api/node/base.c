#include "services/api/node/base.h"

#include <inttypes.h>

#include "lib/db/db.h"
#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/node/machine.h"
#include "services/api/node/snapshot.h"
#include "services/api/node/usual_plan.h"

#define NAME_SIZE 320

/* The bases that this replica is booting, so that a burst of creates at a new size shares one. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t ended;
    struct boot *first;
} boots = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};

struct boot {
    char name[NAME_SIZE];
    struct boot *next;
};

static struct boot **find_boot(const char *name)
{
    struct boot **link = &boots.first;
    while (*link && !text_equal((*link)->name, name))
        link = &(*link)->next;
    return link;
}

static void begin_boot(struct boot *boot)
{
    LOCKED(&boots.mutex);
    while (*find_boot(boot->name))
        pthread_cond_wait(&boots.ended, &boots.mutex);
    *find_boot(boot->name) = boot;
}

static void end_boot(struct boot *boot)
{
    LOCKED(&boots.mutex);
    *find_boot(boot->name) = boot->next;
    pthread_cond_broadcast(&boots.ended);
}

int base_plan(struct api *api, const struct base_choice *choice, struct arena *arena,
              Berth__V1__BasePlan **out, struct error *err)
{
    char picked[FINGERPRINT_SIZE];
    if (!choice->fingerprint && directory_pick_fingerprint(api, picked, err) < 0)
        return -1;
    Berth__V1__PlanBaseRequest request = BERTH__V1__PLAN_BASE_REQUEST__INIT;
    request.project_id = (char *)choice->project_id;
    request.template_ = (char *)choice->template;
    request.version = (char *)choice->version;
    request.shape = (Berth__V1__Shape *)choice->shape;
    request.host_fingerprint = choice->fingerprint ? (char *)choice->fingerprint : picked;
    if (choice->may_recall && (*out = usual_plan_recall(&request, arena)))
        return 0;
    if (api_call(api->template, "PlanBase", &request.base, arena, out, err) < 0)
        return -1;
    usual_plan_note(&request, *out);
    return 0;
}

static const char *owner_of(const Berth__V1__Template *template)
{
    return *template->project_id ? template->project_id : SNAPSHOT_SYSTEM;
}

struct capture_plan base_image_plan(struct operation *operation, const Berth__V1__Template *version)
{
    return (struct capture_plan){
        .project_id = owner_of(version),
        .place = "images",
        .shared_name = arena_printf(&operation->arena, "image %s", version->version),
        .shape.disk_bytes = version->least_disk_bytes,
        .mode = CAPTURE_DISK_ONLY,
    };
}

/* Returns 1 if there is one, or 0. */
static int find_shared(struct operation *operation, const char *name, char out[ID_SIZE],
                       struct error *err)
{
    struct db_rows rows;
    int count = db_query(operation->api->db,
                         "SELECT id FROM snapshots WHERE shared_name = $1 AND digest IS NOT NULL",
                         DB_ARGS(DB_TEXT(name)), &operation->arena, &rows, err);
    if (count > 0)
        text_format(out, ID_SIZE, "%s", db_text(&rows, 0, 0));
    return count;
}

/* If another replica stores the same one first, theirs is the one. */
static int capture_shared(struct operation *operation, const struct capture_plan *plan,
                          char out[ID_SIZE], struct error *err)
{
    struct capture capture;
    if (capture_snapshot(operation, plan, &capture, err) < 0 && err->kind != ERROR_EXISTS)
        return -1;
    return find_shared(operation, plan->shared_name, out, err) > 0 ? 0 : -1;
}

int base_ensure_image(struct operation *operation, const Berth__V1__BasePlan *plan,
                      char out_snapshot_id[ID_SIZE], struct error *err)
{
    struct capture_plan capture = base_image_plan(operation, plan->template_);
    int found = find_shared(operation, capture.shared_name, out_snapshot_id, err);
    if (found != 0)
        return found < 0 ? -1 : 0;
    if (!*plan->image_file)
        return error_set(err, ERROR_NOT_FOUND, "template \"%s\" was deleted meanwhile",
                         plan->template_->name);

    operation_report(operation, "storing the image of template \"%s\"", plan->template_->name);
    capture.image_file = plan->image_file;
    return capture_shared(operation, &capture, out_snapshot_id, err);
}

static int boot_base(struct operation *operation, const Berth__V1__BasePlan *plan, const char *name,
                     struct patience patience, char out[ID_SIZE], struct error *err)
{
    char image_id[ID_SIZE];
    if (base_ensure_image(operation, plan, image_id, err) < 0)
        return -1;

    const Berth__V1__Shape *shape = plan->source->shape;
    char memory[QUANTITY_TEXT_SIZE];
    operation_report(operation,
                     "booting template \"%s\" once for %" PRIu32 " vCPU and %s of memory; later "
                     "sandboxes of this size are restored from it",
                     plan->template_->name, shape->cpus,
                     quantity_format_bytes(shape->memory_bytes, memory));
    Berth__V1__Identity identity = BERTH__V1__IDENTITY__INIT;
    identity.hostname = "berth";
    identity.machine_id = "00000000000000000000000000000001";
    identity.defaults = plan->template_->defaults;
    const struct machine_plan boot = {.snapshot_id = image_id,
                                      .shape = *shape,
                                      .boot = true,
                                      .assignment.identity = &identity,
                                      .fingerprint = plan->source->host_fingerprint};
    struct machine machine;
    if (machine_launch(operation, &boot, &machine, err) < 0 ||
        machine_tell(operation->api, "Exercise", &machine, err) < 0 ||
        command_start_template(operation->api, &machine, plan->template_, patience, err) < 0)
        return error_wrap(err, "boot template \"%s\"", plan->template_->name);

    const struct capture_plan capture = {
        .project_id = owner_of(plan->template_),
        .place = "bases",
        .shared_name = name,
        .shape = *shape,
        .machine = &machine,
        .mode = CAPTURE_AND_STAY,
    };
    return capture_shared(operation, &capture, out, err);
}

int base_ensure(struct operation *operation, const struct base_choice *choice,
                char out_snapshot_id[ID_SIZE], struct error *err)
{
    Berth__V1__BasePlan *plan;
    if (base_plan(operation->api, choice, &operation->arena, &plan, err) < 0)
        return -1;
    Berth__V1__Base *base = plan->source;
    struct boot boot = {0};
    text_format(boot.name, sizeof(boot.name), "base %s %s %" PRIu32 " %" PRIu64 " %" PRIu64,
                base->template_version, base->host_fingerprint, base->shape->cpus,
                base->shape->memory_bytes, base->shape->disk_bytes);

    begin_boot(&boot);
    int result = find_shared(operation, boot.name, out_snapshot_id, err);
    if (result == 0)
        result = boot_base(operation, plan, boot.name, choice->patience, out_snapshot_id, err);
    end_boot(&boot);
    if (result < 0)
        return -1;
    base->snapshot_id = out_snapshot_id;
    return api_call(operation->api->template, "RecordBase", &base->base, NULL, NULL, err);
}

/* Replicas that start together all find the default base missing. */
static int admit_base(struct operation *operation, const void *unused, struct db *transaction,
                      struct error *err)
{
    if (db_execute(transaction, "SELECT pg_advisory_xact_lock(hashtext('base'), 0)", NULL, err) < 0)
        return -1;
    int others =
        db_execute(transaction,
                   "SELECT FROM operations WHERE state = 'running' AND kind = 'base' AND id <> $1",
                   DB_ARGS(DB_TEXT(operation->id)), err);
    return others > 0 ? error_set(err, ERROR_EXISTS, "a default base is being booted") : others;
}

static int run_base(struct operation *operation, struct error *err)
{
    const Berth__V1__PlanBaseRequest *request = operation->request;
    char snapshot_id[ID_SIZE];
    const struct base_choice choice = {.template = request->template_,
                                       .fingerprint = request->host_fingerprint};
    if (base_ensure(operation, &choice, snapshot_id, err) < 0)
        return -1;
    return operation_conclude(operation, err);
}

const struct operation_kind base_operation = {
    .name = "base",
    .request_type = &berth__v1__plan_base_request__descriptor,
    .admit = admit_base,
    .run = run_base,
};
