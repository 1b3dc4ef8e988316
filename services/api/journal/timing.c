#include "services/api/journal/timing.h"

#include <stdatomic.h>

#include "lib/metrics/metrics.h"
#include "lib/sys/clock.h"
#include "services/api/journal/operation.h"

static struct metric wholes = METRIC_HISTOGRAM(
    "berth_operation_seconds", "Operations, from request to end.", "kind", "outcome");
static struct metric phases =
    METRIC_HISTOGRAM("berth_operation_phase_seconds",
                     "Operations' phases, each named for the step that ends it.", "kind", "phase");

void timing_begin(struct operation *operation, int64_t began_us)
{
    operation->began_us = began_us;
    operation->stepped_us = began_us;
}

void timing_step(const struct operation *operation, const char *step)
{
    /* This changes nothing that the caller can see, and a fork's threads may do it at once. */
    int64_t now_us = clock_now_us();
    int64_t last_us = atomic_exchange(&((struct operation *)operation)->stepped_us, now_us);
    metric_observe_us(&phases, METRIC_LABELS(operation->kind->name, step),
                      now_us > last_us ? now_us - last_us : 0);
}

void timing_end(const struct operation *operation, bool succeeded)
{
    metric_observe_us(&wholes, METRIC_LABELS(operation->kind->name, succeeded ? "ok" : "failed"),
                      clock_now_us() - operation->began_us);
}
