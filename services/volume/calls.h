#pragma once

#include "lib/rpc/server.h"

/* VolumeService, whose context is a struct archive. */
extern const struct rpc_service volume_service;
