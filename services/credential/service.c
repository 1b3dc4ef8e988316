#include "services/credential/service.h"

#include <inttypes.h>

#include "lib/sys/cleanup.h"
#include "lib/text/id.h"
#include "lib/text/text.h"
#include "services/credential/audit/audit.h"
#include "services/credential/audit/query.h"
#include "services/credential/audit/report.h"
#include "services/credential/credential.h"
#include "services/credential/keys/authority.h"
#include "services/credential/keys/keyring.h"
#include "services/credential/owner.h"
#include "services/credential/placement.h"
#include "services/credential/rate.h"
#include "services/credential/secret/secrets.h"

static int get_data_key(struct rpc_call *call, const Berth__V1__ProjectRef *request,
                        Berth__V1__DataKey *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    if (id_check(request->project_id, "project_id", err) < 0)
        return -1;
    const char *key_id = arena_printf(rpc_call_arena(call), "snapshots/%s", request->project_id);
    struct data_key *key = arena_alloc(rpc_call_arena(call), 1, sizeof(*key));
    if (!key_id || !key)
        return error_no_memory(err);
    reply->key = (ProtobufCBinaryData){.len = sizeof(key->bytes), .data = key->bytes};
    bool shared = text_equal(request->project_id, CREDENTIAL_SYSTEM_ID);
    return keyring_get(credential->keyring, credential->db, key_id,
                       shared ? "" : request->project_id, key, err);
}

static int replace_master_key(struct rpc_call *call, const Berth__V1__Caller *caller,
                              Berth__V1__MasterKeyRotation *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    struct arena *arena = rpc_call_arena(call);
    struct keyring_rotation rotation;
    if (keyring_rotate(credential->keyring, credential->db, &rotation, err) < 0)
        return -1;
    reply->key_id = arena_strdup(arena, rotation.master_id);
    reply->rewrapped_keys = rotation.rewrapped;

    Berth__V1__AuditRecord record = audit_change(caller, "master_key.rotate");
    record.detail = arena_printf(arena, "%" PRIu64 " data keys rewrapped under %s",
                                 rotation.rewrapped, rotation.master_id);
    if (!record.detail)
        return error_no_memory(err);
    return audit_append(credential->audit, CREDENTIAL_SYSTEM_ID, &record, 1, AUDIT_UNCONDITIONAL,
                        err);
}

static int forget_org(struct rpc_call *call, const Berth__V1__Owner *owner, Berth__V1__Empty *reply,
                      struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    if (id_check(owner->org_id, "org_id", err) < 0)
        return -1;
    return keyring_forget(credential->db, owner->org_id, err);
}

static int forget_project(struct rpc_call *call, const Berth__V1__ProjectRef *request,
                          Berth__V1__Empty *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    /* The first statement finds what its sandboxes left behind. */
    if (id_check(request->project_id, "project_id", err) < 0 ||
        db_execute(credential->db,
                   "DELETE FROM data_keys"
                   " WHERE id IN (SELECT data_key_id FROM secrets WHERE project_id = $1)",
                   DB_ARGS(DB_TEXT(request->project_id)), err) < 0)
        return -1;
    return keyring_forget(credential->db, request->project_id, err);
}

static int forget_sandbox(struct rpc_call *call, const Berth__V1__Owner *owner,
                          Berth__V1__Empty *reply, struct error *err)
{
    struct credential *credential = rpc_call_context(call);
    if (owner_check(owner, BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX, err) < 0 ||
        placement_forget(credential->db, owner->sandbox_id, err) < 0 ||
        keyring_forget(credential->db, owner->sandbox_id, err) < 0)
        return -1;
    return rate_forget(credential->db, owner->sandbox_id, err);
}

static const struct rpc_method methods[] = {
    RPC_UNARY("GetDataKey", get_data_key),
    RPC_UNARY("GetTrustBundle", authority_get_bundle),
    RPC_UNARY("IssueCertificate", authority_issue),
    RPC_UNARY("ReplaceAuthority", authority_replace),
    RPC_UNARY("ReplaceMasterKey", replace_master_key),
    RPC_UNARY("PlaceSandbox", placement_set),
    RPC_UNARY("ForgetOrg", forget_org),
    RPC_UNARY("ForgetProject", forget_project),
    RPC_UNARY("ForgetSandbox", forget_sandbox),
    RPC_UNARY("StoreSecret", secrets_store),
    RPC_UNARY("DescribeSecret", secrets_describe),
    RPC_UNARY("DescribeSecrets", secrets_list),
    RPC_UNARY("RemoveSecret", secrets_remove),
    RPC_UNARY("InheritSecrets", secrets_inherit),
    RPC_UNARY("ResolveGrants", secrets_resolve_grants),
    RPC_UNARY("RecordRefusals", report_record_refusals),
    RPC_UNARY("RecordChange", report_record_change),
    RPC_UNARY("ReadAudit", query_read_audit),
    RPC_UNARY("CheckAudit", query_check_audit),
    RPC_UNARY("ListRefusedRules", query_refused_rules),
    {0},
};

const struct rpc_service credential_service = {
    .descriptor = &berth__v1__credential_service__descriptor,
    .methods = methods,
    .intercept = placement_guard,
};
