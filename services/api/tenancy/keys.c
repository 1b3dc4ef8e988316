#include <string.h>

#include "lib/db/page.h"
#include "lib/json/protojson.h"
#include "lib/rpc/server.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/tenancy/api_key.h"
#include "services/api/tenancy/handlers.h"
#include "services/api/tenancy/lookup.h"
#include "services/api/vault/trail.h"

#define KEY_NAME_MAX 200

// clang-format off
#define SELECT_KEYS                                                                                \
    "SELECT k.seq, k.id, k.name, k.role, o.name, p.name, " DB_RFC3339("k.created_at") ", o.id"     \
    " FROM api_keys k JOIN orgs o ON o.id = k.org_id LEFT JOIN projects p ON p.id = k.project_id"
// clang-format on

struct found_key {
    Berth__V1__Key key;
    const char *org_id;
};

static void read_key(const struct db_rows *rows, int row, Berth__V1__Key *out)
{
    out->id = db_text(rows, row, 1);
    out->name = db_text(rows, row, 2);
    out->role = (Berth__V1__Key__Role)db_int(rows, row, 3);
    out->org = db_text(rows, row, 4);
    out->project = db_text(rows, row, 5);
    out->created_at = db_text(rows, row, 6);
}

/* A caller sees no key of a higher role than its own. */
static int find_key(struct rpc_call *call, struct db *db, const char *id, struct found_key *out,
                    struct error *err)
{
    const struct principal *caller = auth_principal(call);
    struct db_rows rows;
    if (db_query(db,
                 SELECT_KEYS " WHERE k.id = $1 AND k.role <= $2 AND o.id = coalesce($3, o.id)"
                             " AND ($4::text IS NULL OR p.id = $4)",
                 DB_ARGS(DB_TEXT(id), DB_INT(caller->role), DB_TEXT(lookup_only_org(caller)),
                         DB_TEXT(lookup_only_project(caller))),
                 rpc_call_arena(call), &rows, err) < 0)
        return -1;
    /* The id is not quoted, in case the key itself was given by mistake. */
    if (rows.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no key with the id %s",
                         id_is_valid(id) ? id : "given");
    berth__v1__key__init(&out->key);
    read_key(&rows, 0, &out->key);
    out->org_id = db_text(&rows, 0, 7);
    return 0;
}

static void record_change(struct rpc_call *call, const char *action, const struct found_key *found)
{
    char role[PROTOJSON_NAME_SIZE];
    char subject[2 * ID_SIZE + PROTOJSON_NAME_SIZE];
    text_format(subject, sizeof(subject), "%s (%s) %s", found->key.id,
                protojson_enum_name(&berth__v1__key__role__descriptor, found->key.role, role),
                found->key.project);
    trail_record(rpc_call_context(call), (struct trail_change){
                                             .org_id = found->org_id,
                                             .key_id = auth_principal(call)->key_id,
                                             .action = action,
                                             .subject = subject,
                                         });
}

/* With no project named, it is the caller's own, or in another organisation the one called
 * "default". An administrator's key may do without. */
static int find_home(struct rpc_call *call, const Berth__V1__CreateKeyRequest *request,
                     Berth__V1__Key__Role role, struct tenant *out, struct error *err)
{
    struct api *api = rpc_call_context(call);
    const struct principal *caller = auth_principal(call);
    if (*request->project)
        return lookup_project(api->db, caller, request->org, request->project, out, err);
    if (lookup_org(api->db, caller, request->org, out, err) < 0)
        return -1;
    if (text_equal(out->org_id, caller->org_id))
        TEXT_COPY(out->project_id, caller->project_id);
    if (*out->project_id || role != BERTH__V1__KEY__ROLE__ROLE_PROJECT)
        return 0;
    return lookup_project(api->db, caller, request->org, "default", out, err);
}

int keys_create(struct rpc_call *call, const Berth__V1__CreateKeyRequest *request,
                Berth__V1__Key *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__Key__Role role = request->role ?: BERTH__V1__KEY__ROLE__ROLE_PROJECT;
    struct tenant home;
    if (strlen(request->name) > KEY_NAME_MAX)
        return error_set(err, ERROR_INVALID, "a key's name is at most %d bytes", KEY_NAME_MAX);
    if (find_home(call, request, role, &home, err) < 0 ||
        auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "create a key", err) < 0 ||
        auth_require(call, role, "create a key of that role", err) < 0)
        return -1;

    char *key = arena_alloc(rpc_call_arena(call), API_KEY_SIZE, 1);
    if (!key)
        return error_no_memory(err);
    api_key_generate(key);
    struct api_key_grant grant = {
        .name = request->name,
        .role = role,
        .org_id = home.org_id,
        .project_id = *home.project_id ? home.project_id : NULL,
    };
    char id[ID_SIZE];
    struct found_key made;
    if (api_key_insert(api->db, key, grant, id, err) < 0 ||
        find_key(call, api->db, id, &made, err) < 0)
        return -1;
    record_change(call, "key.create", &made);
    *reply = made.key;
    reply->key = key;
    return 0;
}

int keys_list(struct rpc_call *call, const Berth__V1__ListKeysRequest *request,
              Berth__V1__ListKeysResponse *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    const struct principal *caller = auth_principal(call);
    struct tenant within;
    struct db_page page;
    struct db_rows rows;
    int found = *request->project
                    ? lookup_project(api->db, caller, request->org, request->project, &within, err)
                    : lookup_org(api->db, caller, request->org, &within, err);
    if (found < 0 || auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "list keys", err) < 0 ||
        db_page_begin_numbered(request->page_size, request->page_token, &page, err) < 0 ||
        db_query(api->db,
                 SELECT_KEYS " WHERE o.id = $1 AND ($2 = '' OR p.id = $2) AND k.role <= $3"
                             " AND k.seq > $4 ORDER BY k.seq LIMIT $5",
                 DB_ARGS(DB_TEXT(within.org_id), DB_TEXT(within.project_id), DB_INT(caller->role),
                         DB_INT(page.after_number), DB_INT(page.limit)),
                 arena, &rows, err) < 0)
        return -1;

    reply->next_page_token = db_page_end(&page, &rows, 0);
    reply->keys = arena_messages(arena, &berth__v1__key__descriptor, (size_t)rows.count);
    if (!reply->keys)
        return error_no_memory(err);
    for (int row = 0; row < rows.count; row++)
        read_key(&rows, row, reply->keys[reply->n_keys++]);
    return 0;
}

int keys_delete(struct rpc_call *call, const Berth__V1__KeyRef *request, Berth__V1__Empty *reply,
                struct error *err)
{
    struct api *api = rpc_call_context(call);
    AUTO(db_rollback) struct db *transaction = NULL;
    struct found_key found;
    if (find_key(call, api->db, request->key_id, &found, err) < 0 ||
        auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "delete a key", err) < 0 ||
        api_key_begin(api->db, &transaction, err) < 0 ||
        db_execute(transaction, "DELETE FROM api_keys WHERE id = $1",
                   DB_ARGS(DB_TEXT(found.key.id)), err) < 0 ||
        api_key_check_operator_left(transaction, err) < 0 || db_commit(&transaction, err) < 0)
        return -1;
    record_change(call, "key.delete", &found);
    return 0;
}
