#pragma once

#include "lib/rpc/server.h"

/* VmService. Its server's context is a struct node. */
extern const struct rpc_service vm_service;
