#pragma once

#include <stdint.h>

#include "lib/error/error.h"

struct rpc_channel;

/* Asks a server for its health, and fails with the reason unless it is serving. */
int rpc_health_ask(struct rpc_channel *channel, int64_t timeout_ms, struct error *err);

/* The same, on a connection made for the purpose. */
int rpc_health_check(const char *target, int64_t timeout_ms, struct error *err);
