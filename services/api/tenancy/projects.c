#include "berth/v1/credential.pb-c.h"
#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/tenancy/handlers.h"
#include "services/api/tenancy/quota.h"
#include "services/api/tenancy/tenant.h"

#define COLUMNS                                                                                    \
    "name, id, (SELECT name FROM orgs WHERE id = org_id) org, ceiling, " DB_RFC3339(               \
        "created_at") ", quota"

static void read_project(const struct db_rows *rows, int row, Berth__V1__Project *out)
{
    out->name = db_text(rows, row, 0);
    out->id = db_text(rows, row, 1);
    out->org = db_text(rows, row, 2);
    out->ceiling = db_message(rows, row, 3, &berth__v1__policy__descriptor);
    out->created_at = db_text(rows, row, 4);
    out->quota = quota_read(rows, row, 5);
}

/* Runs a statement that returns the COLUMNS of one project. */
static int query_project(struct rpc_call *call, struct db *db, const char *sql,
                         const struct db_value *args, Berth__V1__Project *out, struct error *err)
{
    struct db_rows rows;
    if (db_query(db, sql, args, rpc_call_arena(call), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "the project was just deleted");
    read_project(&rows, 0, out);
    return 0;
}

int projects_create(struct rpc_call *call, const Berth__V1__CreateProjectRequest *request,
                    Berth__V1__Project *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    struct tenant project;
    const char *quota;
    if (lookup_org(api->db, auth_principal(call), request->org, &project, err) < 0 ||
        auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "create a project", err) < 0 ||
        tenant_check(request->name, request->ceiling, false, err) < 0 ||
        quota_encode(request->quota, rpc_call_arena(call), &quota, err) < 0)
        return -1;
    id_generate(project.project_id);
    if (query_project(call, api->db,
                      "INSERT INTO projects (id, org_id, name, ceiling, quota)"
                      " VALUES ($1, $2, $3, $4, " QUOTA_VALUE("$5", "NULL") ") RETURNING " COLUMNS,
                      DB_ARGS(DB_TEXT(project.project_id), DB_TEXT(project.org_id),
                              DB_TEXT(request->name), DB_MESSAGE(request->ceiling), DB_TEXT(quota)),
                      reply, err) < 0)
        return tenant_explain_name("project", request->name, err);
    tenant_record(call, &project, "project.create", reply->name, request->ceiling);
    return 0;
}

int projects_get(struct rpc_call *call, const Berth__V1__ProjectName *request,
                 Berth__V1__Project *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    const struct principal *caller = auth_principal(call);
    struct tenant project;
    if (lookup_project(api->db, caller, request->org, request->project, &project, err) < 0 ||
        query_project(call, api->db, "SELECT " COLUMNS " FROM projects WHERE id = $1",
                      DB_ARGS(DB_TEXT(project.project_id)), reply, err) < 0)
        return -1;
    return reply->quota ? quota_usage(call, project.project_id, &reply->usage, err) : 0;
}

int projects_list(struct rpc_call *call, const Berth__V1__ListProjectsRequest *request,
                  Berth__V1__ListProjectsResponse *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    const struct principal *caller = auth_principal(call);
    struct tenant org;
    struct db_page page;
    struct db_rows rows;
    if (lookup_org(api->db, caller, request->org, &org, err) < 0 ||
        db_page_begin(request->page_size, request->page_token, &page, err) < 0 ||
        db_query(api->db,
                 "SELECT " COLUMNS " FROM projects"
                 " WHERE org_id = $1 AND id = coalesce($2, id) AND name > $3"
                 " ORDER BY name LIMIT $4",
                 DB_ARGS(DB_TEXT(org.org_id), DB_TEXT(lookup_only_project(caller)),
                         DB_TEXT(page.after), DB_INT(page.limit)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, 0);
    reply->projects = arena_messages(arena, &berth__v1__project__descriptor, (size_t)rows.count);
    if (!reply->projects)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++)
        read_project(&rows, row, reply->projects[reply->n_projects++]);
    return 0;
}

int projects_update(struct rpc_call *call, const Berth__V1__UpdateProjectRequest *request,
                    Berth__V1__Project *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    const struct principal *caller = auth_principal(call);
    struct tenant project;
    const char *quota;
    if (lookup_project(api->db, caller, request->org, request->project, &project, err) < 0 ||
        auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "change a project", err) < 0 ||
        tenant_check(request->name, request->ceiling, true, err) < 0 ||
        quota_encode(request->quota, rpc_call_arena(call), &quota, err) < 0)
        return -1;
    if (query_project(call, api->db,
                      "UPDATE projects SET name = coalesce(nullif($2, ''), name),"
                      " ceiling = coalesce($3, ceiling),"
                      " quota = " QUOTA_VALUE("$4", "quota") " WHERE id = $1 RETURNING " COLUMNS,
                      DB_ARGS(DB_TEXT(project.project_id), DB_TEXT(request->name),
                              DB_MESSAGE(request->ceiling), DB_TEXT(quota)),
                      reply, err) < 0)
        return tenant_explain_name("project", request->name, err);
    quota_changed();
    tenant_record(call, &project, "project.update", reply->name, request->ceiling);
    return request->ceiling ? tenant_push_ceiling(call, &project, err) : 0;
}

int projects_delete(struct rpc_call *call, const Berth__V1__ProjectName *request,
                    Berth__V1__Empty *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    const struct principal *caller = auth_principal(call);
    struct tenant project;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (lookup_project(api->db, caller, request->org, request->project, &project, err) < 0 ||
        auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "delete a project", err) < 0 ||
        db_begin(api->db, &transaction, err) < 0 ||
        db_execute(transaction, "DELETE FROM api_keys WHERE project_id = $1 AND role = $2",
                   DB_ARGS(DB_TEXT(project.project_id), DB_INT(BERTH__V1__KEY__ROLE__ROLE_PROJECT)),
                   err) < 0)
        return -1;

    Berth__V1__Project deleted;
    if (query_project(call, transaction, "DELETE FROM projects WHERE id = $1 RETURNING " COLUMNS,
                      DB_ARGS(DB_TEXT(project.project_id)), &deleted, err) < 0) {
        if (err->kind != ERROR_PRECONDITION)
            return -1;
        return error_set(
            err, ERROR_PRECONDITION,
            "the project \"%s\" still has sandboxes, checkpoints, templates or volumes",
            request->project);
    }
    /* Before the commit, so that no secret can outlive its owner. */
    Berth__V1__ProjectRef forgotten = BERTH__V1__PROJECT_REF__INIT;
    forgotten.project_id = project.project_id;
    if (api_call(api->credential, "ForgetProject", &forgotten.base, NULL, NULL, err) < 0 ||
        db_commit(&transaction, err) < 0)
        return -1;
    tenant_record(call, &project, "project.delete", deleted.name, NULL);
    return 0;
}
