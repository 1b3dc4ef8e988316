#pragma once

#include "guest/server/server.h"

/* TunnelService: TCP connections from the host to the guest's own servers. */
extern const struct service tunnel_service;
