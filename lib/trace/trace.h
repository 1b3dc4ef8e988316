#pragma once

#include <stdbool.h>

/* The trace that this thread is working for, as a W3C traceparent. lib/http and lib/rpc take it
 * from a caller, lib/rpc and thread_start() pass it on, and each line of the log gives its id. */

#define TRACE_HEADER "traceparent"
#define TRACE_PARENT_SIZE 56
#define TRACE_ID_SIZE 33

/* Joins a caller's trace. If `traceparent` is NULL or malformed, it begins a new one. */
void trace_begin(const char *traceparent);

void trace_end(void);

/* What to send on, or NULL outside a trace. Valid until the trace ends. */
const char *trace_parent(void);

/* Writes 32 hex digits, or returns false outside a trace. */
bool trace_id(char out[TRACE_ID_SIZE]);

/* True if the caller is recording this trace. One that began here never is. */
bool trace_is_sampled(void);
