#pragma once

#include "guest/server/server.h"

/* AgentService. */
extern const struct service control_service;
