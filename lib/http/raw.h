#pragma once

#include <sys/types.h>

#include "lib/http/server.h"

/* A connection that no longer carries HTTP, after http_respond_upgrade(). One thread may read while
 * another writes. A lost connection is ERROR_CANCELLED. */

/* Returns how many bytes came, or 0 once the client has ended its side, or -1. */
ssize_t http_raw_read(struct http_request *request, void *data, size_t capacity, struct error *err);

int http_raw_write(struct http_request *request, const void *data, size_t size, int64_t deadline_ms,
                   struct error *err);

/* Tells the client that nothing more will be written. */
void http_raw_end(struct http_request *request);

/* Waits until the connection is lost or broken, or both sides have ended. */
void http_raw_await_close(struct http_request *request);

/* Makes all of these return, from any thread. With `reset`, the client sees a failure and not an
 * end. */
void http_raw_break(struct http_request *request, bool reset);
