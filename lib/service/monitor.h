#pragma once

#include "lib/service/service.h"

/* Private to lib/service: /healthz, /readyz and /metrics over plain HTTP, for callers such as a
 * kubelet that can show no certificate. They change nothing, and name no tenant. */

enum monitor_state {
    MONITOR_STARTING,
    MONITOR_READY,
    MONITOR_STOPPING,
};

/* Does nothing unless BERTH_<SERVICE>_MONITOR_LISTEN or BERTH_MONITOR_LISTEN is set. */
int monitor_start(const struct service *service, struct error *err);

/* Waits for any call of the service's `measure` hook, which runs only in MONITOR_READY. */
void monitor_set_state(enum monitor_state next);

void monitor_stop(void);
