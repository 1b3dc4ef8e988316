#pragma once

#include "berth/v1/tenancy.pb-c.h"
#include "lib/error/error.h"

struct rpc_call;

/* The calls that tenancy.proto describes, in orgs.c, projects.c and keys.c. */

int orgs_create(struct rpc_call *call, const Berth__V1__CreateOrgRequest *request,
                Berth__V1__Org *reply, struct error *err);
int orgs_get(struct rpc_call *call, const Berth__V1__OrgName *request, Berth__V1__Org *reply,
             struct error *err);
int orgs_list(struct rpc_call *call, const Berth__V1__ListOrgsRequest *request,
              Berth__V1__ListOrgsResponse *reply, struct error *err);
int orgs_update(struct rpc_call *call, const Berth__V1__UpdateOrgRequest *request,
                Berth__V1__Org *reply, struct error *err);
int orgs_delete(struct rpc_call *call, const Berth__V1__OrgName *request, Berth__V1__Empty *reply,
                struct error *err);

int projects_create(struct rpc_call *call, const Berth__V1__CreateProjectRequest *request,
                    Berth__V1__Project *reply, struct error *err);
int projects_get(struct rpc_call *call, const Berth__V1__ProjectName *request,
                 Berth__V1__Project *reply, struct error *err);
int projects_list(struct rpc_call *call, const Berth__V1__ListProjectsRequest *request,
                  Berth__V1__ListProjectsResponse *reply, struct error *err);
int projects_update(struct rpc_call *call, const Berth__V1__UpdateProjectRequest *request,
                    Berth__V1__Project *reply, struct error *err);
int projects_delete(struct rpc_call *call, const Berth__V1__ProjectName *request,
                    Berth__V1__Empty *reply, struct error *err);

int keys_create(struct rpc_call *call, const Berth__V1__CreateKeyRequest *request,
                Berth__V1__Key *reply, struct error *err);
int keys_list(struct rpc_call *call, const Berth__V1__ListKeysRequest *request,
              Berth__V1__ListKeysResponse *reply, struct error *err);
int keys_delete(struct rpc_call *call, const Berth__V1__KeyRef *request, Berth__V1__Empty *reply,
                struct error *err);
