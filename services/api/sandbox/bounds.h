#pragma once

#include "berth/v1/api.pb-c.h"
#include "lib/error/error.h"

/* What a request may ask of a sandbox. Each failure is ERROR_INVALID, and names the field. */

int bounds_check_create(const Berth__V1__CreateSandboxRequest *request, struct error *err);
int bounds_check_timers(uint64_t idle_seconds, uint64_t lifetime_seconds,
                        uint64_t checkpoint_seconds, uint32_t keep_checkpoints, struct error *err);

#define DEFAULT_IDLE_SECONDS (6 * 3600)
#define DEFAULT_KEEP_CHECKPOINTS 3

int bounds_check_kept(uint64_t retention_seconds, const char *annotation, struct error *err);
