#include "services/api/tenancy/service.h"

#include "services/api/intercept.h"
#include "services/api/tenancy/handlers.h"

static const struct rpc_method methods[] = {
    RPC_UNARY("CreateOrg", orgs_create, .flags = API_CHANGE),
    RPC_UNARY("GetOrg", orgs_get),
    RPC_UNARY("ListOrgs", orgs_list),
    RPC_UNARY("UpdateOrg", orgs_update, .flags = API_CHANGE),
    RPC_UNARY("DeleteOrg", orgs_delete, .flags = API_CHANGE),
    RPC_UNARY("CreateProject", projects_create, .flags = API_CHANGE),
    RPC_UNARY("GetProject", projects_get),
    RPC_UNARY("ListProjects", projects_list),
    RPC_UNARY("UpdateProject", projects_update, .flags = API_CHANGE),
    RPC_UNARY("DeleteProject", projects_delete, .flags = API_CHANGE),
    RPC_UNARY("CreateKey", keys_create, .flags = API_CHANGE),
    RPC_UNARY("ListKeys", keys_list),
    RPC_UNARY("DeleteKey", keys_delete, .flags = API_CHANGE),
    {0},
};

const struct rpc_service tenancy_service = {
    .descriptor = &berth__v1__tenancy_service__descriptor,
    .methods = methods,
    .intercept = api_intercept,
};
