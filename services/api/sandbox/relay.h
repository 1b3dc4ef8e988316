#pragma once

#include "lib/rpc/server.h"

/* ProcessService and FileService, passed on to the vm service. A command and its reader go on
 * through a restart of that service, and through a suspend and wake. */
extern const struct rpc_service process_relay;
extern const struct rpc_service file_relay;
