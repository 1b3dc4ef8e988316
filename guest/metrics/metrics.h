#pragma once

#include "berth/v1/process.pb-c.h"
#include "guest/server/call.h"

/* The guest's use of CPU, memory and disk, now and over the last hour. Safe from any thread. */
struct metrics;

/* Takes samples for good, on a thread of its own. */
int metrics_start(struct metrics **out, struct error *err);

/* Forgets the samples unless they are this machine's: a snapshot brings those of its source. */
void metrics_claim(struct metrics *metrics, const char *machine_id);

int metrics_get(struct call *call, const Berth__V1__GetMetricsRequest *request, struct error *err);
