#pragma once

#include "lib/rpc/server.h"

/* The public face of the vault. These decide what a caller may do, and the credential service does
 * it. */
extern const struct rpc_service secret_service;
extern const struct rpc_service audit_service;
