#pragma once

#include "lib/rpc/server.h"

/* InjectionService: the one way in which a secret's value leaves this service. */
extern const struct rpc_service injection_service;
