#include "services/api/api.h"
#include "services/api/intercept.h"
#include "services/api/sandbox/policy.h"
#include "services/api/sandbox/refresh.h"
#include "services/api/tenancy/auth.h"
#include "services/api/vault/scope.h"
#include "services/api/vault/service.h"

static int find_owner(struct rpc_call *call, Berth__V1__Secret__Scope scope, char *sandbox_id,
                      Berth__V1__Owner *out, struct error *err)
{
    bool of_sandbox = scope == BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX;
    if (scope != BERTH__V1__SECRET__SCOPE__SCOPE_UNSPECIFIED && of_sandbox != !!*sandbox_id)
        return error_set(err, ERROR_INVALID,
                         "sandbox_id goes with the scope \"sandbox\", and with no other");
    if (*sandbox_id && scope_check_sandbox(call, sandbox_id, false, err) < 0)
        return -1;
    *out = scope_owner(call, sandbox_id);
    if (scope == BERTH__V1__SECRET__SCOPE__SCOPE_ORG)
        out->project_id = "";
    return 0;
}

static int may_change(struct rpc_call *call, const Berth__V1__Owner *owner, struct error *err)
{
    if (*owner->project_id)
        return 0;
    return auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "change an organisation's secrets",
                        err);
}

/* Gateways know which requests to ask the vault about, and guests hold placeholders and trust. */
static int tell_sandboxes(struct rpc_call *call, const Berth__V1__Owner *owner, struct error *err)
{
    if (policy_push_changed(rpc_call_context(call), owner->org_id,
                            *owner->project_id ? owner->project_id : NULL,
                            *owner->sandbox_id ? owner->sandbox_id : NULL, err) < 0)
        return error_wrap(err, "the change is stored, but has yet to reach every running sandbox");
    return 0;
}

static int set_secret(struct rpc_call *call, const Berth__V1__SetSecretRequest *request,
                      Berth__V1__Secret *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__Owner owner;
    Berth__V1__Caller caller = scope_caller(call);
    Berth__V1__StoreSecretRequest store = BERTH__V1__STORE_SECRET_REQUEST__INIT;
    store.owner = &owner;
    store.caller = &caller;
    store.secret = (Berth__V1__SetSecretRequest *)request;

    Berth__V1__Secret *stored;
    if (find_owner(call, request->scope, request->sandbox_id, &owner, err) < 0 ||
        may_change(call, &owner, err) < 0 ||
        api_call(api->credential, "StoreSecret", &store.base, rpc_call_arena(call), &stored, err) <
            0)
        return -1;
    *reply = *stored;
    bool value_only = request->n_hosts == 0;
    return value_only ? 0 : tell_sandboxes(call, &owner, err);
}

static int get_secret(struct rpc_call *call, const Berth__V1__SecretRef *request,
                      Berth__V1__Secret *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__Owner owner;
    Berth__V1__OwnedSecretRef ref = BERTH__V1__OWNED_SECRET_REF__INIT;
    ref.owner = &owner;
    ref.name = request->name;

    Berth__V1__Secret *found;
    if (find_owner(call, request->scope, request->sandbox_id, &owner, err) < 0 ||
        api_call(api->credential, "DescribeSecret", &ref.base, rpc_call_arena(call), &found, err) <
            0)
        return -1;
    *reply = *found;
    return 0;
}

static int list_secrets(struct rpc_call *call, const Berth__V1__ListSecretsRequest *request,
                        Berth__V1__ListSecretsResponse *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__Owner owner;
    Berth__V1__DescribeSecretsRequest list = BERTH__V1__DESCRIBE_SECRETS_REQUEST__INIT;
    list.owner = &owner;
    list.page_size = request->page_size;
    list.page_token = request->page_token;

    Berth__V1__ListSecretsResponse *page;
    if (find_owner(call, BERTH__V1__SECRET__SCOPE__SCOPE_UNSPECIFIED, request->sandbox_id, &owner,
                   err) < 0 ||
        api_call(api->credential, "DescribeSecrets", &list.base, rpc_call_arena(call), &page, err) <
            0)
        return -1;
    *reply = *page;
    return 0;
}

static int delete_secret(struct rpc_call *call, const Berth__V1__SecretRef *request,
                         Berth__V1__Empty *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__Owner owner;
    Berth__V1__Caller caller = scope_caller(call);
    Berth__V1__OwnedSecretRef ref = BERTH__V1__OWNED_SECRET_REF__INIT;
    ref.owner = &owner;
    ref.caller = &caller;
    ref.name = request->name;
    if (find_owner(call, request->scope, request->sandbox_id, &owner, err) < 0 ||
        may_change(call, &owner, err) < 0 ||
        api_call(api->credential, "RemoveSecret", &ref.base, NULL, NULL, err) < 0)
        return -1;
    return tell_sandboxes(call, &owner, err);
}

static int rotate_authority(struct rpc_call *call, const Berth__V1__RotateAuthorityRequest *request,
                            Berth__V1__AuthorityRotation *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__Owner owner = scope_owner(call, "");
    Berth__V1__Caller caller = scope_caller(call);
    Berth__V1__ReplaceAuthorityRequest replace = BERTH__V1__REPLACE_AUTHORITY_REQUEST__INIT;
    replace.project_id = owner.project_id;
    replace.caller = &caller;
    replace.rotation = (Berth__V1__RotateAuthorityRequest *)request;

    Berth__V1__AuthorityRotation *rotation;
    if (auth_require(call, BERTH__V1__KEY__ROLE__ROLE_ADMIN, "rotate an authority", err) < 0 ||
        api_call(api->credential, "ReplaceAuthority", &replace.base, rpc_call_arena(call),
                 &rotation, err) < 0)
        return -1;
    *reply = *rotation;
    if (tell_sandboxes(call, &owner, err) < 0)
        return -1;
    return refresh_check_project(api, owner.project_id, err);
}

static int rotate_master_key(struct rpc_call *call, const Berth__V1__Empty *request,
                             Berth__V1__MasterKeyRotation *reply, struct error *err)
{
    struct api *api = rpc_call_context(call);
    Berth__V1__Caller caller = scope_caller(call);
    Berth__V1__MasterKeyRotation *rotation;
    if (auth_require(call, BERTH__V1__KEY__ROLE__ROLE_OPERATOR, "rotate the master key", err) < 0 ||
        api_call_long(api->credential, "ReplaceMasterKey", &caller.base, rpc_call_arena(call),
                      &rotation, err) < 0)
        return -1;
    *reply = *rotation;
    return 0;
}

static const struct rpc_method methods[] = {
    RPC_UNARY("SetSecret", set_secret, .flags = API_CHANGE),
    RPC_UNARY("GetSecret", get_secret),
    RPC_UNARY("ListSecrets", list_secrets),
    RPC_UNARY("DeleteSecret", delete_secret, .flags = API_CHANGE),
    RPC_UNARY("RotateAuthority", rotate_authority, .flags = API_CHANGE),
    RPC_UNARY("RotateMasterKey", rotate_master_key, .flags = API_CHANGE),
    {0},
};

const struct rpc_service secret_service = {
    .descriptor = &berth__v1__secret_service__descriptor,
    .methods = methods,
    .intercept = api_intercept,
};
