#pragma once

#include "lib/rpc/server.h"

/* TunnelService, passed on to an agent as relay.h describes. */
extern const struct rpc_service guest_tunnel_service;
