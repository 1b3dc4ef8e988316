#pragma once

#include "lib/rpc/server.h"

/* CredentialService. Its context is a struct credential. */
extern const struct rpc_service credential_service;
