#pragma once

#include "berth/v1/template.pb-c.h"
#include "lib/arena/arena.h"

/* The plan that most creates need: that of `base` at its default size. It changes only when the
 * template service is upgraded, so it is kept for a few seconds. Safe from any thread. */

/* Keeps the plan if it is that one, and its base has been made. */
void usual_plan_note(const Berth__V1__PlanBaseRequest *request, const Berth__V1__BasePlan *plan);

/* Returns a copy if the request is for it and it is fresh, or else NULL. */
Berth__V1__BasePlan *usual_plan_recall(const Berth__V1__PlanBaseRequest *request,
                                       struct arena *arena);
