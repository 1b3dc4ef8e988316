#include "services/api/vault/grants.h"

#include "services/api/api.h"
#include "services/api/vault/trail.h"

static Berth__V1__Owner owner_of(struct grants_sandbox sandbox)
{
    Berth__V1__Owner owner = BERTH__V1__OWNER__INIT;
    owner.org_id = (char *)sandbox.org_id;
    owner.project_id = (char *)sandbox.project_id;
    owner.sandbox_id = (char *)sandbox.sandbox_id;
    return owner;
}

int grants_refresh(struct api *api, struct grants_sandbox sandbox, const Berth__V1__Policy *policy,
                   struct arena *arena, Berth__V1__Grants **out, struct error *err)
{
    if (!policy || policy->n_secrets == 0) {
        *out = arena_message(arena, &berth__v1__grants__descriptor);
        return *out ? 0 : error_no_memory(err);
    }
    Berth__V1__Owner owner = owner_of(sandbox);
    Berth__V1__ResolveGrantsRequest request = BERTH__V1__RESOLVE_GRANTS_REQUEST__INIT;
    request.sandbox = &owner;
    request.secrets = policy->secrets;
    request.n_secrets = policy->n_secrets;
    return api_call(api->credential, "ResolveGrants", &request.base, arena, out, err);
}

int grants_resolve(struct api *api, struct grants_sandbox sandbox, const Berth__V1__Policy *policy,
                   struct arena *arena, Berth__V1__Grants **out, struct error *err)
{
    Berth__V1__Grants *grants;
    if (grants_refresh(api, sandbox, policy, arena, &grants, err) < 0)
        return -1;
    if (grants->n_unknown > 0)
        return error_set(err, ERROR_INVALID, "there is no secret \"%.63s\"", grants->unknown[0]);
    *out = grants;
    return 0;
}

void grants_record_policy(struct api *api, struct grants_sandbox sandbox, const char *key_id,
                          const Berth__V1__Policy *policy)
{
    trail_record(api, (struct trail_change){
                          .org_id = sandbox.org_id,
                          .project_id = sandbox.project_id,
                          .sandbox_id = sandbox.sandbox_id,
                          .key_id = key_id,
                          .action = "policy.set",
                          .policy = policy,
                      });
}

int grants_inherit(struct api *api, struct grants_sandbox parent, const char *child_id,
                   struct error *err)
{
    Berth__V1__Owner owner = owner_of(parent);
    Berth__V1__InheritSecretsRequest request = BERTH__V1__INHERIT_SECRETS_REQUEST__INIT;
    request.parent = &owner;
    request.child_sandbox_id = (char *)child_id;
    return api_call(api->credential, "InheritSecrets", &request.base, NULL, NULL, err);
}

int grants_forget(struct api *api, struct grants_sandbox sandbox, struct error *err)
{
    Berth__V1__Owner owner = owner_of(sandbox);
    return api_call(api->credential, "ForgetSandbox", &owner.base, NULL, NULL, err);
}
