#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

struct buffer;

/* The home's own Redis. It keeps nothing on disk, runs as the distribution's user, and listens
 * only on a socket that no other user but root can reach. */

#define REDIS_USER "redis"
#define REDIS_PROGRAM "/usr/bin/redis-server"

/* Becomes the server. */
int redis_exec(struct error *err);

void redis_url(struct buffer *out);

bool redis_is_healthy(int64_t deadline_ms);
