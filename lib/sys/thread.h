#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/error/error.h"

/* Services keep a thread for each call in progress, so stacks are small. */
#define THREAD_STACK_SIZE (512 * 1024UL)

/* Starts a thread, which the caller joins through `*out`, or which is detached if `out` is NULL. It
 * works for the same trace as this one, until it calls trace_end(). */
int thread_start(void *(*run)(void *), void *argument, pthread_t *out, struct error *err);

/* Waits on `condition` until a deadline (see clock.h). Returns false if the deadline passed. */
bool thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms);
