#include "services/api/node/usual_plan.h"

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/text/text.h"

#define FRESH_MS 5000 /* the job that keeps the pools asks again every 2 s */

static struct {
    pthread_mutex_t mutex;
    struct arena arena;
    const Berth__V1__BasePlan *plan;
    int64_t noted_ms;
} usual = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool is_usual(const Berth__V1__PlanBaseRequest *request)
{
    const Berth__V1__Shape *shape = request->shape;
    return request->template_ && text_equal(request->template_, "base") &&
           !(request->version && *request->version) &&
           !(shape && (shape->cpus || shape->memory_bytes || shape->disk_bytes));
}

void usual_plan_note(const Berth__V1__PlanBaseRequest *request, const Berth__V1__BasePlan *plan)
{
    if (!is_usual(request))
        return;
    LOCKED(&usual.mutex);
    arena_free(&usual.arena);
    usual.plan = *plan->source->snapshot_id ? arena_clone(&usual.arena, &plan->base) : NULL;
    usual.noted_ms = clock_now_ms();
}

Berth__V1__BasePlan *usual_plan_recall(const Berth__V1__PlanBaseRequest *request,
                                       struct arena *arena)
{
    if (!is_usual(request))
        return NULL;
    LOCKED(&usual.mutex);
    if (!usual.plan || clock_now_ms() - usual.noted_ms > FRESH_MS ||
        !text_equal(usual.plan->source->host_fingerprint, request->host_fingerprint))
        return NULL;
    return arena_clone(arena, &usual.plan->base);
}
