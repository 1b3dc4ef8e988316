#include "berth/v1/credential.pb-c.h"
#include "lib/db/page.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "services/api/api.h"
#include "services/api/tenancy/api_key.h"
#include "services/api/tenancy/handlers.h"
#include "services/api/tenancy/quota.h"
#include "services/api/tenancy/tenant.h"

#define COLUMNS "name, id, ceiling, " DB_RFC3339("created_at") ", quota"

static void read_org(const struct db_rows *rows, int row, Berth__V1__Org *out)
{
    out->name = db_text(rows, row, 0);
    out->id = db_text(rows, row, 1);
    out->ceiling = db_message(rows, row, 2, &berth__v1__policy__descriptor);
    out->created_at = db_text(rows, row, 3);
    out->quota = quota_read(rows, row, 4);
}

/* Runs a statement that returns the COLUMNS of one organisation. */
static int query_org(struct rpc_call *call, struct db *db, const char *sql,
                     const struct db_value *args, Berth__V1__Org *out, struct error *err)
{
    struct db_rows rows;
    if (db_query(db, sql, args, rpc_call_arena(call), &rows, err) < 0)
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "the organisation was just deleted");
    read_org(&rows, 0, out);
    return 0;
}

int orgs_create(struct rpc_call *call, const Berth__V1__CreateOrgRequest *request,
                Berth__V1__Org *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    const char *quota;
    if (auth_require(call, BERTH__V1__KEY__ROLE__ROLE_OPERATOR, "create an organisation", err) <
            0 ||
        tenant_check(request->name, request->ceiling, false, err) < 0 ||
        quota_encode(request->quota, rpc_call_arena(call), &quota, err) < 0)
        return -1;
    struct tenant org = {0};
    id_generate(org.org_id);
    if (query_org(call, api->db,
                  "INSERT INTO orgs (id, name, ceiling, quota)"
                  " VALUES ($1, $2, $3, " QUOTA_VALUE("$4", "NULL") ") RETURNING " COLUMNS,
                  DB_ARGS(DB_TEXT(org.org_id), DB_TEXT(request->name), DB_MESSAGE(request->ceiling),
                          DB_TEXT(quota)),
                  reply, err) < 0)
        return tenant_explain_name("organisation", request->name, err);
    tenant_record(call, &org, "org.create", reply->name, request->ceiling);
    return 0;
}

int orgs_get(struct rpc_call *call, const Berth__V1__OrgName *request, Berth__V1__Org *reply,
             struct error *err)
{
    struct api *api = rpc_call_context(call);
    struct tenant org;
    if (lookup_org(api->db, auth_principal(call), request->org, &org, err) < 0 ||
        query_org(call, api->db, "SELECT " COLUMNS " FROM orgs WHERE id = $1",
                  DB_ARGS(DB_TEXT(org.org_id)), reply, err) < 0)
        return -1;
    if (!reply->quota || lookup_only_project(auth_principal(call)))
        return 0;
    return quota_usage(call, org.org_id, &reply->usage, err);
}

int orgs_list(struct rpc_call *call, const Berth__V1__ListOrgsRequest *request,
              Berth__V1__ListOrgsResponse *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct db_page page;
    struct db_rows rows;
    if (db_page_begin(request->page_size, request->page_token, &page, err) < 0 ||
        db_query(api->db,
                 "SELECT " COLUMNS " FROM orgs WHERE id = coalesce($1, id) AND name > $2"
                 " ORDER BY name LIMIT $3",
                 DB_ARGS(DB_TEXT(lookup_only_org(auth_principal(call))), DB_TEXT(page.after),
                         DB_INT(page.limit)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, 0);
    reply->orgs = arena_messages(arena, &berth__v1__org__descriptor, (size_t)rows.count);
    if (!reply->orgs)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++)
        read_org(&rows, row, reply->orgs[reply->n_orgs++]);
    return 0;
}

int orgs_update(struct rpc_call *call, const Berth__V1__UpdateOrgRequest *request,
                Berth__V1__Org *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    struct tenant org;
    const char *quota;
    if (lookup_org(api->db, auth_principal(call), request->org, &org, err) < 0 ||
        auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "change an organisation", err) < 0 ||
        (request->quota && auth_require(call, BERTH__V1__KEY__ROLE__ROLE_OPERATOR,
                                        "change an organisation's quota", err) < 0) ||
        tenant_check(request->name, request->ceiling, true, err) < 0 ||
        quota_encode(request->quota, rpc_call_arena(call), &quota, err) < 0)
        return -1;
    if (query_org(call, api->db,
                  "UPDATE orgs SET name = coalesce(nullif($2, ''), name),"
                  " ceiling = coalesce($3, ceiling),"
                  " quota = " QUOTA_VALUE("$4", "quota") " WHERE id = $1 RETURNING " COLUMNS,
                  DB_ARGS(DB_TEXT(org.org_id), DB_TEXT(request->name), DB_MESSAGE(request->ceiling),
                          DB_TEXT(quota)),
                  reply, err) < 0)
        return tenant_explain_name("organisation", request->name, err);
    quota_changed();
    tenant_record(call, &org, "org.update", reply->name, request->ceiling);
    return request->ceiling ? tenant_push_ceiling(call, &org, err) : 0;
}

int orgs_delete(struct rpc_call *call, const Berth__V1__OrgName *request, Berth__V1__Empty *reply,
                struct error *err)
{
    struct api *api = rpc_call_context(call);
    struct tenant org;
    AUTO(db_rollback) struct db *transaction = NULL;
    if (!*request->org)
        return error_set(err, ERROR_INVALID, "name the organisation to delete");
    if (lookup_org(api->db, auth_principal(call), request->org, &org, err) < 0 ||
        auth_require(call, BERTH__V1__KEY__ROLE__ROLE_OPERATOR, "delete an organisation", err) <
            0 ||
        api_key_begin(api->db, &transaction, err) < 0)
        return -1;

    Berth__V1__Org deleted;
    if (query_org(call, transaction, "DELETE FROM orgs WHERE id = $1 RETURNING " COLUMNS,
                  DB_ARGS(DB_TEXT(org.org_id)), &deleted, err) < 0) {
        if (err->kind != ERROR_PRECONDITION)
            return -1;
        return error_set(err, ERROR_PRECONDITION, "the organisation \"%s\" still has projects",
                         request->org);
    }
    /* Before the commit, so that no secret can outlive its owner. */
    Berth__V1__Owner owner = BERTH__V1__OWNER__INIT;
    owner.org_id = org.org_id;
    if (api_key_check_operator_left(transaction, err) < 0 ||
        api_call(api->credential, "ForgetOrg", &owner.base, NULL, NULL, err) < 0 ||
        db_commit(&transaction, err) < 0)
        return -1;
    tenant_record(call, &org, "org.delete", deleted.name, NULL);
    return 0;
}
