#include "services/api/build/service.h"

#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/build/build.h"
#include "services/api/build/record.h"
#include "services/api/build/upload.h"
#include "services/api/intercept.h"
#include "services/api/tenancy/auth.h"
#include "services/api/worker.h"

static Berth__V1__TemplateRef own(const struct rpc_call *call, char *name)
{
    Berth__V1__TemplateRef ref = BERTH__V1__TEMPLATE_REF__INIT;
    ref.project_id = (char *)auth_principal(call)->project_id;
    ref.name = name;
    return ref;
}

static int ask_for_template(struct rpc_call *call, const char *method,
                            const ProtobufCMessage *request, Berth__V1__Template *reply,
                            struct error *err)
{
    const struct api *api = rpc_call_context(call);
    Berth__V1__Template *found;
    if (api_call(api->template, method, request, rpc_call_arena(call), &found, err) < 0)
        return -1;
    *reply = *found;
    return 0;
}

static int list_templates(struct rpc_call *call, const Berth__V1__ListTemplatesRequest *request,
                          Berth__V1__ListTemplatesResponse *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    Berth__V1__ProjectTemplatesRequest page = BERTH__V1__PROJECT_TEMPLATES_REQUEST__INIT;
    page.project_id = (char *)auth_principal(call)->project_id;
    page.name = request->name;
    page.page_size = request->page_size;
    page.page_token = request->page_token;
    Berth__V1__ListTemplatesResponse *list;
    if (api_call(api->template, "ListTemplates", &page.base, rpc_call_arena(call), &list, err) < 0)
        return -1;
    *reply = *list;
    return 0;
}

static int get_template(struct rpc_call *call, const Berth__V1__TemplateName *request,
                        Berth__V1__Template *reply, struct error *err)
{
    Berth__V1__TemplateRef ref = own(call, request->name);
    return ask_for_template(call, "GetTemplate", &ref.base, reply, err);
}

static int add_tags(struct rpc_call *call, const Berth__V1__UpdateTemplateRequest *request,
                    Berth__V1__Template *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    Berth__V1__TemplateRef ref = own(call, request->name);
    if (ask_for_template(call, "GetTemplate", &ref.base, reply, err) < 0)
        return -1;
    if (!*reply->project_id)
        return error_set(err, ERROR_INVALID, "template \"%s\" comes with Berth, and takes no tags",
                         reply->name);
    Berth__V1__VersionRef version = BERTH__V1__VERSION_REF__INIT;
    version.version = reply->version;
    version.tags = request->tags;
    version.n_tags = request->n_tags;
    return api_call(api->template, "PublishVersion", &version.base, NULL, NULL, err);
}

static int update_template(struct rpc_call *call, const Berth__V1__UpdateTemplateRequest *request,
                           Berth__V1__Template *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    if (!request->pool_choice_case && request->n_tags == 0)
        return error_set(err, ERROR_INVALID, "pool_size is required, or tags");
    if (request->n_tags > 0 && add_tags(call, request, reply, err) < 0)
        return -1;
    if (!request->pool_choice_case)
        return 0;
    Berth__V1__TemplateRef ref = own(call, request->name);
    Berth__V1__PoolSize size = BERTH__V1__POOL_SIZE__INIT;
    size.template_ = &ref;
    size.pool_size = request->pool_size;
    if (ask_for_template(call, "SetPoolSize", &size.base, reply, err) < 0)
        return -1;
    worker_nudge(api->workers[WORKER_VERSIONS]);
    return 0;
}

/* A sandbox's snapshot rests directly on an image or base of the version that it was made from. */
static int check_unused(struct rpc_call *call, const Berth__V1__TemplateRef *ref, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    struct db_rows rows;
    if (db_query(api->db,
                 "WITH own AS (SELECT s.id FROM versions v JOIN snapshots s ON s.version_id = v.id"
                 " WHERE v.project_id = $1 AND template = $2),"
                 " states AS (SELECT id FROM own UNION ALL SELECT id FROM snapshots"
                 " WHERE shared_name IS NULL AND foundation_id IN (SELECT id FROM own)),"
                 " users AS (SELECT 'sandbox ' || s.id AS name FROM sandboxes s"
                 " LEFT JOIN machines m ON m.id = machine_id WHERE live_project_id = $1"
                 " AND coalesce(source_id, snapshot_id) IN (SELECT id FROM states)"
                 " UNION ALL SELECT 'checkpoint ' || id FROM checkpoints"
                 " WHERE snapshot_id IN (SELECT id FROM states)"
                 " UNION ALL SELECT 'build ' || id FROM builds b JOIN operations USING (id)"
                 " WHERE b.project_id = $1 AND template = $2 AND state = 'running')"
                 " SELECT array_to_string((array_agg(name))[:10], ', ')"
                 " || CASE WHEN count(*) > 10 THEN ' and ' || count(*) - 10 || ' more' ELSE '' END"
                 " FROM users",
                 DB_ARGS(DB_TEXT(ref->project_id), DB_TEXT(ref->name)), rpc_call_arena(call), &rows,
                 err) < 0)
        return -1;
    if (db_is_null(&rows, 0, 0))
        return 0;
    return error_set(err, ERROR_PRECONDITION, "template \"%s\" is used by %s", ref->name,
                     db_text(&rows, 0, 0));
}

/* A sandbox that is made meanwhile comes to no harm: it keeps the snapshots that it rests on. */
static int delete_template(struct rpc_call *call, const Berth__V1__TemplateName *request,
                           Berth__V1__Empty *reply, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    Berth__V1__TemplateRef ref = own(call, request->name);
    Berth__V1__Template template;
    if (get_template(call, request, &template, err) < 0 || check_unused(call, &ref, err) < 0 ||
        api_call(api->template, "DeleteTemplate", &ref.base, NULL, NULL, err) < 0 ||
        db_execute(
            api->db,
            "WITH cache AS (DELETE FROM build_caches WHERE project_id = $1 AND template = $2)"
            " UPDATE versions SET retire_at = now() WHERE project_id = $1 AND template = $2"
            " AND (id = $3 OR retire_at IS NOT NULL)",
            DB_ARGS(DB_TEXT(ref.project_id), DB_TEXT(ref.name), DB_TEXT(template.version)),
            err) < 0)
        return -1;
    worker_nudge(api->workers[WORKER_VERSIONS]);
    return 0;
}

const struct rpc_service build_service = {
    .descriptor = &berth__v1__build_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("ListTemplates", list_templates),
            RPC_UNARY("GetTemplate", get_template),
            RPC_UNARY("UpdateTemplate", update_template, .flags = API_CHANGE),
            RPC_UNARY("DeleteTemplate", delete_template, .flags = API_CHANGE),
            RPC_UNARY("StartBuild", build_start, .flags = API_CHANGE),
            RPC_STREAM("UploadToBuild", upload_serve),
            RPC_UNARY("GetBuild", record_get),
            RPC_UNARY("ListBuilds", record_list),
            RPC_SERVER_STREAM("WatchBuild", record_watch),
            RPC_UNARY("CancelBuild", record_cancel, .flags = API_CHANGE),
            {0},
        },
};
