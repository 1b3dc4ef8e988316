#pragma once

#include "berth/v1/guest.pb-c.h"
#include "guest/server/call.h"

/* AgentService's methods for the drives after the root disk, which hold volumes. */

int drive_mount(struct call *call, const Berth__V1__AgentDrive *request, struct error *err);
int drive_grow(struct call *call, const Berth__V1__AgentDrive *request, struct error *err);
