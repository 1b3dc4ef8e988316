#pragma once

#include "lib/rpc/server.h"

/* Organisations, projects and API keys. */
extern const struct rpc_service tenancy_service;

/* Revokes the tokens of token.h. */
extern const struct rpc_service token_service;
