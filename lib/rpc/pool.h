#pragma once

#include <stddef.h>

#include "lib/error/error.h"

/* Private to lib/rpc: gives each job a thread at once, and keeps idle threads for a while. */
struct pool;

int pool_new(size_t capacity, struct pool **out, struct error *err);

/* Never waits. Fails with ERROR_EXHAUSTED while `capacity` jobs are running. */
int pool_run(struct pool *pool, void (*job)(void *), void *argument, struct error *err);

/* Waits for running jobs. Accepts NULL. */
void pool_free(struct pool *pool);
