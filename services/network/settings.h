#pragma once

#include "berth/v1/gateway.pb-c.h"
#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Reads the settings that every gateway gets. `*out` is in `arena`. An error names the setting. */
int settings_read(struct arena *arena, Berth__V1__EgressSettings **out, struct error *err);
