#include "berth/v1/token.pb-c.h"
#include "lib/db/db.h"
#include "services/api/api.h"
#include "services/api/intercept.h"
#include "services/api/sandbox/sandbox.h"
#include "services/api/tenancy/auth.h"
#include "services/api/tenancy/service.h"

/* Returns how many rows it changed. */
static int next_round(struct rpc_call *call, const char *sql, const char *name, struct error *err)
{
    const struct api *api = rpc_call_context(call);
    return db_execute(api->db, sql,
                      DB_ARGS(DB_TEXT(name), DB_TEXT(auth_principal(call)->project_id)), err);
}

static int revoke_for_sandbox(struct rpc_call *call, const Berth__V1__SandboxRef *request,
                              Berth__V1__Empty *reply, struct error *err)
{
    int found = next_round(call,
                           "UPDATE sandboxes SET token_round = token_round + 1"
                           " WHERE id = $1 AND live_project_id = $2",
                           request->sandbox_id, err);
    if (found == 0)
        return sandbox_not_found(request->sandbox_id, err);
    return found < 0 ? -1 : 0;
}

static int revoke_for_volume(struct rpc_call *call, const Berth__V1__VolumeRef *request,
                             Berth__V1__Empty *reply, struct error *err)
{
    int found = next_round(
        call,
        "UPDATE volumes SET token_round = token_round + 1 WHERE name = $1 AND project_id = $2",
        request->name, err);
    if (found == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no volume \"%.64s\"", request->name);
    return found < 0 ? -1 : 0;
}

const struct rpc_service token_service = {
    .descriptor = &berth__v1__token_service__descriptor,
    .intercept = api_intercept,
    .methods =
        (const struct rpc_method[]){
            RPC_UNARY("RevokeSandboxTokens", revoke_for_sandbox, .flags = API_CHANGE),
            RPC_UNARY("RevokeVolumeTokens", revoke_for_volume, .flags = API_CHANGE),
            {0},
        },
};
