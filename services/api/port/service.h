#pragma once

#include "lib/rpc/server.h"
#include "services/api/http/door.h"

extern const struct rpc_service port_service;

/* TunnelService, which wakes a sandbox and keeps it from being idle, as a command does. */
extern const struct rpc_service tunnel_relay;

/* Passes HTTP requests and WebSockets for PORT-ID.DOMAIN through that tunnel. */
extern const struct door port_door;
