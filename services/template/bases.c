#include "services/template/bases.h"

#include "lib/db/db.h"
#include "lib/rpc/server.h"
#include "lib/text/id.h"
#include "lib/text/quantity.h"
#include "services/template/catalog.h"
#include "services/template/template.h"

#define BASE_KEY(base)                                                                             \
    DB_TEXT((base)->template_version), DB_TEXT((base)->host_fingerprint),                          \
        DB_INT((base)->shape->cpus), DB_INT((base)->shape->memory_bytes),                          \
        DB_INT((base)->shape->disk_bytes)

/* Fills in `base->snapshot_id`, if it has been made. */
static int look_up(struct db *db, Berth__V1__Base *base, struct arena *arena, struct error *err)
{
    struct db_rows rows;
    if (db_query(db,
                 "SELECT snapshot_id FROM bases WHERE version = $1 AND host_fingerprint = $2"
                 " AND cpus = $3 AND memory_bytes = $4 AND disk_bytes = $5",
                 DB_ARGS(BASE_KEY(base)), arena, &rows, err) < 0)
        return -1;
    if (rows.count > 0)
        base->snapshot_id = db_text(&rows, 0, 0);
    return 0;
}

static int choose_shape(const Berth__V1__Template *template, const Berth__V1__Shape *asked,
                        Berth__V1__Shape *out, struct error *err)
{
    *out = *template->default_shape;
    if (asked && asked->cpus)
        out->cpus = asked->cpus;
    if (asked && asked->memory_bytes)
        out->memory_bytes = asked->memory_bytes;
    if (asked && asked->disk_bytes)
        out->disk_bytes = asked->disk_bytes;

    char least[QUANTITY_TEXT_SIZE];
    if (out->disk_bytes < template->least_disk_bytes)
        return error_set(err, ERROR_INVALID, "the disk must be at least %s to hold template \"%s\"",
                         quantity_format_bytes(template->least_disk_bytes, least), template->name);
    return 0;
}

int bases_plan(struct rpc_call *call, const Berth__V1__PlanBaseRequest *request,
               Berth__V1__BasePlan *reply, struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    Berth__V1__Template *template = arena_message(arena, &berth__v1__template__descriptor);
    Berth__V1__Shape *shape = arena_message(arena, &berth__v1__shape__descriptor);
    Berth__V1__Shape *base_shape = arena_message(arena, &berth__v1__shape__descriptor);
    Berth__V1__Base *base = arena_message(arena, &berth__v1__base__descriptor);
    if (!template || !shape || !base_shape || !base)
        return error_no_memory(err);
    int found = *request->version ? catalog_find_version(context->db, request->project_id,
                                                         request->version, arena, template, err)
                                  : catalog_find(context->db, request->project_id,
                                                 request->template_, arena, template, err);
    if (found < 0 || choose_shape(template, request->shape, shape, err) < 0)
        return -1;
    if (!*template->project_id)
        reply->image_file = BASE_IMAGE_FILE;

    /* A disk grows online but cannot shrink. So two bases serve every disk size: one of the
     * default size, which most sandboxes take as it is, and one of the least. */
    uint64_t usual = template->default_shape->disk_bytes;
    *base_shape = *shape;
    base_shape->disk_bytes = shape->disk_bytes >= usual ? usual : template->least_disk_bytes;
    base->template_version = template->version;
    base->host_fingerprint = request->host_fingerprint;
    base->shape = base_shape;

    reply->template_ = template;
    reply->shape = shape;
    reply->source = base;
    return look_up(context->db, base, arena, err);
}

int bases_record(struct rpc_call *call, const Berth__V1__Base *request, Berth__V1__Base *reply,
                 struct error *err)
{
    const struct template_context *context = rpc_call_context(call);
    if (!request->shape)
        return error_set(err, ERROR_INVALID, "shape is required");
    if (id_check(request->snapshot_id, "snapshot_id", err) < 0)
        return -1;
    if (db_execute(context->db,
                   "INSERT INTO bases (version, host_fingerprint, cpus, memory_bytes, disk_bytes,"
                   " snapshot_id) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
                   DB_ARGS(BASE_KEY(request), DB_TEXT(request->snapshot_id)), err) < 0) {
        if (err->kind == ERROR_PRECONDITION)
            return error_set(err, ERROR_NOT_FOUND, "there is no template version \"%.64s\"",
                             request->template_version);
        return -1;
    }
    *reply = *request;
    return look_up(context->db, reply, rpc_call_arena(call), err);
}
