#pragma once

#include "berth/v1/credential.pb-c.h"
#include "lib/error/error.h"

struct rpc_call;

/* Managing secrets. Handlers for the calls that credential.proto describes. */

int secrets_store(struct rpc_call *call, const Berth__V1__StoreSecretRequest *request,
                  Berth__V1__Secret *reply, struct error *err);

int secrets_describe(struct rpc_call *call, const Berth__V1__OwnedSecretRef *request,
                     Berth__V1__Secret *reply, struct error *err);

int secrets_list(struct rpc_call *call, const Berth__V1__DescribeSecretsRequest *request,
                 Berth__V1__ListSecretsResponse *reply, struct error *err);

int secrets_remove(struct rpc_call *call, const Berth__V1__OwnedSecretRef *request,
                   Berth__V1__Empty *reply, struct error *err);

int secrets_inherit(struct rpc_call *call, const Berth__V1__InheritSecretsRequest *request,
                    Berth__V1__Empty *reply, struct error *err);

int secrets_resolve_grants(struct rpc_call *call, const Berth__V1__ResolveGrantsRequest *request,
                           Berth__V1__Grants *reply, struct error *err);
