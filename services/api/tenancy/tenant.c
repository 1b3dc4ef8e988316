#include "services/api/tenancy/tenant.h"

#include <string.h>

#include "lib/policy/policy.h"
#include "lib/rpc/server.h"
#include "lib/text/text.h"
#include "services/api/sandbox/policy.h"
#include "services/api/vault/trail.h"

#define TENANT_NAME_MAX 63

static bool is_name(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length > 0 && length <= TENANT_NAME_MAX && name[length] == '\0' && *name != '-';
}

int tenant_check(const char *name, const Berth__V1__Policy *ceiling, bool is_update,
                 struct error *err)
{
    if (!is_name(name) && (*name || !is_update))
        return error_set(err, ERROR_INVALID,
                         "name \"%.64s\" is not 1 to %d lower-case letters, digits and hyphens, "
                         "starting with a letter or digit",
                         name, TENANT_NAME_MAX);
    if (ceiling && ceiling->n_secrets > 0)
        return error_set(err, ERROR_INVALID,
                         "a ceiling has no secrets: they are granted to each sandbox");
    return policy_check(ceiling, err) < 0 ? error_wrap(err, "ceiling") : 0;
}

int tenant_explain_name(const char *noun, const char *name, struct error *err)
{
    if (err->kind != ERROR_EXISTS)
        return -1;
    return error_set(err, ERROR_EXISTS, "the %s \"%s\" already exists", noun, name);
}

void tenant_record(struct rpc_call *call, const struct tenant *tenant, const char *action,
                   const char *name, const Berth__V1__Policy *ceiling)
{
    char subject[2 * ID_SIZE + sizeof(" ()")];
    text_format(subject, sizeof(subject), "%s (%s)", name,
                *tenant->project_id ? tenant->project_id : tenant->org_id);
    trail_record(rpc_call_context(call), (struct trail_change){
                                             .org_id = tenant->org_id,
                                             .key_id = auth_principal(call)->key_id,
                                             .action = action,
                                             .subject = subject,
                                             .policy = ceiling,
                                         });
}

int tenant_push_ceiling(struct rpc_call *call, const struct tenant *tenant, struct error *err)
{
    if (policy_push_changed(rpc_call_context(call), tenant->org_id,
                            *tenant->project_id ? tenant->project_id : NULL, NULL, err) < 0)
        return error_wrap(err, "the ceiling is stored, but has yet to reach every running sandbox");
    return 0;
}
