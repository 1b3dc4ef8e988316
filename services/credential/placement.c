#include "services/credential/placement.h"

#include "lib/log/log.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/credential/credential.h"
#include "services/credential/owner.h"

#define SCOPE_SANDBOX BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX

int placement_set(struct rpc_call *call, const Berth__V1__PlaceSandboxRequest *request,
                  Berth__V1__Empty *reply, struct error *err)
{
    const struct credential *credential = rpc_call_context(call);
    const Berth__V1__Owner *sandbox = request->sandbox;
    if (!sandbox)
        return error_set(err, ERROR_INVALID, "the request names no sandbox");
    bool leaves = !*request->node_id;
    if ((leaves ? id_check(sandbox->sandbox_id, "sandbox_id", err)
                : owner_check(sandbox, SCOPE_SANDBOX, err)) < 0)
        return -1;
    if (!leaves && !role_name_is_valid(request->node_id))
        return error_set(err, ERROR_INVALID, "node_id is not a name that a certificate can have");
    if (request->epoch > INT64_MAX)
        return error_set(err, ERROR_INVALID, "epoch must be below 2^63");
    int changed = db_execute(
        credential->db,
        "INSERT INTO placements VALUES ($1, $2, $3, nullif($4, ''), $5)"
        " ON CONFLICT (sandbox_id) DO UPDATE"
        " SET org_id = $2, project_id = $3, node_id = excluded.node_id, epoch = $5"
        " WHERE placements.epoch <= $5",
        DB_ARGS(DB_TEXT(sandbox->sandbox_id), DB_TEXT(sandbox->org_id),
                DB_TEXT(sandbox->project_id), DB_TEXT(request->node_id), DB_INT(request->epoch)),
        err);
    return changed < 0 ? -1 : 0;
}

int placement_forget(struct db *db, const char *sandbox_id, struct error *err)
{
    return db_execute(db, "DELETE FROM placements WHERE sandbox_id = $1",
                      DB_ARGS(DB_TEXT(sandbox_id)), err);
}

static int require_sandbox(struct db *db, const char *node, const Berth__V1__Owner *sandbox,
                           struct error *err)
{
    if (owner_check(sandbox, SCOPE_SANDBOX, err) < 0)
        return -1;
    int found = db_execute(db,
                           "SELECT FROM placements WHERE sandbox_id = $1 AND org_id = $2"
                           " AND project_id = $3 AND node_id = $4",
                           DB_ARGS(DB_TEXT(sandbox->sandbox_id), DB_TEXT(sandbox->org_id),
                                   DB_TEXT(sandbox->project_id), DB_TEXT(node)),
                           err);
    if (found == 0)
        return error_set(err, ERROR_DENIED, "sandbox %s of project %s is not placed on %s",
                         sandbox->sandbox_id, sandbox->project_id, node);
    return found;
}

static int require_project(struct db *db, const char *node, const char *project_id,
                           struct error *err)
{
    int found =
        db_execute(db, "SELECT FROM placements WHERE node_id = $1 AND project_id = $2 LIMIT 1",
                   DB_ARGS(DB_TEXT(node), DB_TEXT(project_id)), err);
    if (found == 0)
        return error_set(err, ERROR_DENIED, "no sandbox of project %.64s is placed on %s",
                         project_id, node);
    return found;
}

static int require_placed(struct db *db, const char *node, const ProtobufCMessage *request,
                          struct error *err)
{
    const ProtobufCMessageDescriptor *type = request->descriptor;
    if (type == &berth__v1__inject_request__descriptor)
        return require_sandbox(db, node, ((const Berth__V1__InjectRequest *)request)->sandbox, err);
    if (type == &berth__v1__resolve_grants_request__descriptor)
        return require_sandbox(db, node,
                               ((const Berth__V1__ResolveGrantsRequest *)request)->sandbox, err);
    if (type == &berth__v1__record_refusals_request__descriptor)
        return require_sandbox(db, node,
                               ((const Berth__V1__RecordRefusalsRequest *)request)->sandbox, err);
    if (type == &berth__v1__issue_certificate_request__descriptor)
        return require_project(
            db, node, ((const Berth__V1__IssueCertificateRequest *)request)->project_id, err);
    return error_set(err, ERROR_DENIED, "a %s names no sandbox", type->short_name);
}

int placement_check(struct rpc_call *call, const ProtobufCMessage *request, struct error *err)
{
    const struct credential *credential = rpc_call_context(call);
    const struct rpc_identity *peer = rpc_call_peer(call);
    if (!peer || text_equal(peer->role, "api") || text_equal(peer->role, "credential-client"))
        return 0;
    if (!request)
        return error_set(err, ERROR_DENIED, "the call names no sandbox");
    if (rpc_call_readmit(call, err) < 0)
        return -1;
    if (require_placed(credential->db, peer->name, request, err) >= 0)
        return 0;
    if (err->kind == ERROR_DENIED)
        log_refusal("refused %s to the %s %s: %s", rpc_call_method(call)->name, peer->role,
                    peer->name, err->message);
    return -1;
}

int placement_guard(struct rpc_call *call, const ProtobufCMessage *request, ProtobufCMessage *reply,
                    struct error *err)
{
    return placement_check(call, request, err) < 0 ? -1 : rpc_call_proceed(call, err);
}
