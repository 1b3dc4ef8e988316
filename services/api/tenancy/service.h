#pragma once

#include "lib/rpc/server.h"

/* Organisations, projects and API keys. */
extern const struct rpc_service tenancy_service;
