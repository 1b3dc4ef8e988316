#pragma once

#include "berth/v1/template.pb-c.h"
#include "lib/error/error.h"

struct rpc_call;

/* TemplateService.PlanBuild. */
int plan_build(struct rpc_call *call, const Berth__V1__PlanBuildRequest *request,
               Berth__V1__BuildPlan *reply, struct error *err);
