#include "services/credential/owner.h"

#include "lib/text/id.h"

int owner_check(const Berth__V1__Owner *owner, Berth__V1__Secret__Scope least, struct error *err)
{
    if (!owner)
        return error_set(err, ERROR_INVALID, "the request names no owner");
    Berth__V1__Secret__Scope scope = owner_scope(owner) > least ? owner_scope(owner) : least;
    if (id_check(owner->org_id, "org_id", err) < 0)
        return -1;
    if (scope >= BERTH__V1__SECRET__SCOPE__SCOPE_PROJECT &&
        id_check(owner->project_id, "project_id", err) < 0)
        return -1;
    if (scope == BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX)
        return id_check(owner->sandbox_id, "sandbox_id", err);
    return 0;
}

Berth__V1__Secret__Scope owner_scope(const Berth__V1__Owner *owner)
{
    if (*owner->sandbox_id)
        return BERTH__V1__SECRET__SCOPE__SCOPE_SANDBOX;
    return *owner->project_id ? BERTH__V1__SECRET__SCOPE__SCOPE_PROJECT
                              : BERTH__V1__SECRET__SCOPE__SCOPE_ORG;
}

const char *owner_id(const Berth__V1__Owner *owner)
{
    return *owner->sandbox_id ? owner->sandbox_id : owner_log_id(owner);
}

const char *owner_log_id(const Berth__V1__Owner *owner)
{
    return *owner->project_id ? owner->project_id : owner->org_id;
}
