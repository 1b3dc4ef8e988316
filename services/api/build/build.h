#pragma once

#include "berth/v1/build.pb-c.h"
#include "services/api/journal/operation.h"

struct rpc_call;

/* BuildService.StartBuild. */
int build_start(struct rpc_call *call, const Berth__V1__Recipe *recipe, Berth__V1__Build *reply,
                struct error *err);

/* Carries out a BuildPlan: makes an image, boots its base, and only then publishes the version. One
 * that is interrupted fails. */
extern const struct operation_kind build_operation;
