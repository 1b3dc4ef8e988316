#pragma once

#include "berth/v1/template.pb-c.h"
#include "lib/error/error.h"

struct rpc_call;

/* Which base serves which size of a template. */

int bases_plan(struct rpc_call *call, const Berth__V1__PlanBaseRequest *request,
               Berth__V1__BasePlan *reply, struct error *err);
int bases_record(struct rpc_call *call, const Berth__V1__Base *request, Berth__V1__Base *reply,
                 struct error *err);
