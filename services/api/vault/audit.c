#include "services/api/api.h"
#include "services/api/intercept.h"
#include "services/api/tenancy/auth.h"
#include "services/api/vault/scope.h"
#include "services/api/vault/service.h"

static int find_log(struct rpc_call *call, Berth__V1__AuditLog log, char **out_id,
                    struct error *err)
{
    Berth__V1__Owner owner = scope_owner(call, "");
    if (log == BERTH__V1__AUDIT_LOG__AUDIT_LOG_SYSTEM) {
        *out_id = "system";
        return auth_require(call, BERTH__V1__KEY__ROLE__ROLE_OPERATOR, "read the system's log",
                            err);
    }
    if (log == BERTH__V1__AUDIT_LOG__AUDIT_LOG_ORG) {
        *out_id = owner.org_id;
        return auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "read an organisation's log",
                            err);
    }
    *out_id = owner.project_id;
    return 0;
}

/* A project's log outlasts its sandboxes, so one that is in the log is as good as one that the api
 * still knows. */
static int check_sandbox(struct rpc_call *call, char *sandbox_id, struct error *err)
{
    struct api *api = rpc_call_context(call);
    if (scope_check_sandbox(call, sandbox_id, true, err) == 0)
        return 0;
    if (err->kind != ERROR_NOT_FOUND || !*sandbox_id)
        return -1;

    struct error missing = *err;
    Berth__V1__ListAuditRecordsRequest filter = BERTH__V1__LIST_AUDIT_RECORDS_REQUEST__INIT;
    filter.sandbox_id = sandbox_id;
    filter.page_size = 1;
    Berth__V1__ReadAuditRequest read = BERTH__V1__READ_AUDIT_REQUEST__INIT;
    read.log_id = scope_owner(call, "").project_id;
    read.filter = &filter;
    Berth__V1__ListAuditRecordsResponse *page;
    if (api_call(api->credential, "ReadAudit", &read.base, rpc_call_arena(call), &page, err) < 0)
        return -1;
    *err = missing;
    return page->n_records > 0 ? 0 : -1;
}

static int list_records(struct rpc_call *call, const Berth__V1__ListAuditRecordsRequest *request,
                        Berth__V1__ListAuditRecordsResponse *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__ReadAuditRequest read = BERTH__V1__READ_AUDIT_REQUEST__INIT;
    read.filter = (Berth__V1__ListAuditRecordsRequest *)request;

    Berth__V1__ListAuditRecordsResponse *page;
    if (find_log(call, request->log, &read.log_id, err) < 0 ||
        (*request->sandbox_id && check_sandbox(call, request->sandbox_id, err) < 0) ||
        api_call(api->credential, "ReadAudit", &read.base, rpc_call_arena(call), &page, err) < 0)
        return -1;
    *reply = *page;
    return 0;
}

static int list_sandbox_records(struct rpc_call *call,
                                const Berth__V1__ListAuditRecordsRequest *request,
                                Berth__V1__ListAuditRecordsResponse *reply, struct error *err)
{
    if (!*request->sandbox_id)
        return error_set(err, ERROR_INVALID, "sandbox_id is empty");
    return list_records(call, request, reply, err);
}

static int verify(struct rpc_call *call, const Berth__V1__VerifyAuditRequest *request,
                  Berth__V1__AuditSummary *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__CheckAuditRequest check = BERTH__V1__CHECK_AUDIT_REQUEST__INIT;
    check.known_hash = request->known_hash;

    Berth__V1__AuditSummary *summary;
    if (find_log(call, request->log, &check.log_id, err) < 0 ||
        api_call_long(api->credential, "CheckAudit", &check.base, rpc_call_arena(call), &summary,
                      err) < 0)
        return -1;
    *reply = *summary;
    return 0;
}

static int suggest_rules(struct rpc_call *call, const Berth__V1__SuggestRulesRequest *request,
                         Berth__V1__SuggestedRules *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__Owner sandbox = scope_owner(call, request->sandbox_id);
    Berth__V1__SuggestedRules *rules;
    if (check_sandbox(call, request->sandbox_id, err) < 0 ||
        api_call(api->credential, "ListRefusedRules", &sandbox.base, rpc_call_arena(call), &rules,
                 err) < 0)
        return -1;
    *reply = *rules;
    return 0;
}

static const struct rpc_method methods[] = {
    RPC_UNARY("ListAuditRecords", list_records),
    RPC_UNARY("ListSandboxAuditRecords", list_sandbox_records),
    RPC_UNARY("VerifyAudit", verify),
    RPC_UNARY("SuggestRules", suggest_rules),
    {0},
};

const struct rpc_service audit_service = {
    .descriptor = &berth__v1__audit_service__descriptor,
    .methods = methods,
    .intercept = api_intercept,
};
