#include "services/api/vault/scope.h"

#include "lib/db/db.h"
#include "lib/rpc/server.h"
#include "services/api/api.h"
#include "services/api/tenancy/auth.h"

Berth__V1__Owner scope_owner(const struct rpc_call *call, char *sandbox_id)
{
    const struct principal *principal = auth_principal(call);
    Berth__V1__Owner owner = BERTH__V1__OWNER__INIT;
    owner.org_id = (char *)principal->org_id;
    owner.project_id = (char *)principal->project_id;
    owner.sandbox_id = sandbox_id;
    return owner;
}

Berth__V1__Caller scope_caller(const struct rpc_call *call)
{
    Berth__V1__Caller caller = BERTH__V1__CALLER__INIT;
    caller.key_id = (char *)auth_principal(call)->key_id;
    return caller;
}

int scope_check_sandbox(struct rpc_call *call, const char *sandbox_id, bool or_deleted,
                        struct error *err)
{
    struct api *api = rpc_call_context(call);
    int found = db_execute(
        api->db,
        "SELECT FROM sandboxes WHERE id = $1 AND project_id = $2 AND ($3 OR state <> 'deleted')",
        DB_ARGS(DB_TEXT(sandbox_id), DB_TEXT(auth_principal(call)->project_id),
                DB_BOOL(or_deleted)),
        err);
    if (found == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no sandbox \"%.64s\"", sandbox_id);
    return found < 0 ? -1 : 0;
}
