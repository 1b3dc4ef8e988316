#include "services/api/tenancy/auth.h"

#include <string.h>
#include <strings.h>

#include "berth/v1/file.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/rpc/server.h"
#include "lib/text/text.h"
#include "services/api/api.h"
#include "services/api/intercept.h"
#include "services/api/tenancy/api_key.h"
#include "services/api/tenancy/lookup.h"
#include "services/api/tenancy/token.h"

static bool takes_token(const struct rpc_call *call, enum token_kind kind)
{
    unsigned flags = rpc_call_method(call)->flags;
    if (kind == TOKEN_VOLUME)
        return flags & API_VOLUME_TOKEN;
    return kind == TOKEN_SANDBOX &&
           ((flags & API_SANDBOX_TOKEN) ||
            rpc_call_service(call) == &berth__v1__process_service__descriptor ||
            rpc_call_service(call) == &berth__v1__file_service__descriptor);
}

static int take_token(struct rpc_call *call, const char *token, enum token_kind kind,
                      struct principal *out, struct error *err)
{
    if (token_verify(rpc_call_context(call), token, out->org_id, out->project_id, err) < 0)
        return -1;
    if (!takes_token(call, kind) || rpc_call_metadata(call, "berth-project"))
        return error_set(err, ERROR_DENIED, "this call needs an API key, and not a token");
    TEXT_COPY(out->key_id, out->only_id);
    return 0;
}

static int find_key(struct rpc_call *call, struct principal *out, struct error *err)
{
    struct api *api = rpc_call_context(call);
    const char *key = api_key_from_bearer(rpc_call_metadata(call, "authorization"));
    if (!key)
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "an API key is needed, as \"Authorization: Bearer KEY\"");
    enum token_kind kind;
    if (token_parse(key, &kind, out->only_id))
        return take_token(call, key, kind, out, err);
    return auth_find_key(api, key, rpc_call_arena(call), out, err);
}

int auth_find_key(const struct api *api, const char *key, struct arena *arena,
                  struct principal *out, struct error *err)
{
    uint8_t hash[CRYPTO_HASH_SIZE];
    struct db_rows rows = {0};
    if (api_key_is_valid(key) &&
        (api_key_hash(key, hash, err) < 0 ||
         db_query(api->db,
                  "SELECT id, role, org_id, coalesce(project_id,"
                  "  (SELECT id FROM projects WHERE org_id = k.org_id AND name = 'default'))"
                  " FROM api_keys k WHERE hash = $1",
                  DB_ARGS(DB_BYTES(hash, sizeof(hash))), arena, &rows, err) < 0))
        return -1;
    if (rows.count == 0)
        return error_set(err, ERROR_UNAUTHENTICATED, "the API key is wrong, or was deleted");

    TEXT_COPY(out->key_id, db_text(&rows, 0, 0));
    out->role = (Berth__V1__Key__Role)db_int(&rows, 0, 1);
    TEXT_COPY(out->org_id, db_text(&rows, 0, 2));
    TEXT_COPY(out->project_id, db_text(&rows, 0, 3));
    return 0;
}

/* `name` is PROJECT or ORG/PROJECT. */
static int enter_project(struct rpc_call *call, const char *name, struct principal *principal,
                         struct error *err)
{
    struct api *api = rpc_call_context(call);
    char *org = arena_strdup(rpc_call_arena(call), name);
    if (!org)
        return error_no_memory(err);
    text_make_utf8(org);
    char *slash = strchr(org, '/');
    if (slash)
        *slash = '\0';

    struct tenant project;
    if (lookup_project(api->db, principal, slash ? org : "", slash ? slash + 1 : org, &project,
                       err) < 0)
        return -1;
    TEXT_COPY(principal->org_id, project.org_id);
    TEXT_COPY(principal->project_id, project.project_id);
    return 0;
}

int auth_authenticate(struct rpc_call *call, struct principal *out, struct error *err)
{
    struct principal principal = {0};
    const char *project = rpc_call_metadata(call, "berth-project");
    if (find_key(call, &principal, err) < 0 ||
        (project && *project && enter_project(call, project, &principal, err) < 0))
        return -1;
    if (!*principal.project_id && rpc_call_service(call) != &berth__v1__tenancy_service__descriptor)
        return error_set(err, ERROR_INVALID,
                         "this key has no project of its own: name one in the Berth-Project "
                         "header, or in BERTH_PROJECT");
    *out = principal;
    return 0;
}

const struct principal *auth_principal(const struct rpc_call *call)
{
    return rpc_call_data(call);
}

bool auth_reaches(const struct rpc_call *call, const char *id)
{
    const char *only_id = auth_principal(call)->only_id;
    return !*only_id || text_equal(only_id, id);
}

int auth_require(const struct rpc_call *call, Berth__V1__Key__Role least, const char *action,
                 struct error *err)
{
    if (auth_principal(call)->role >= least)
        return 0;
    return error_set(err, ERROR_DENIED, "only an %s's key may %s",
                     least == BERTH__V1__KEY__ROLE__ROLE_OPERATOR ? "operator" : "administrator",
                     action);
}
