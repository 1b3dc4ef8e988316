#pragma once

#include "lib/rpc/server.h"

extern const struct rpc_service membership_service;
