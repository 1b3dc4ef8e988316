#pragma once

#include "services/vm/guest/call.h"

/* Long enough that only a hang reaches it. */
#define PATIENCE_MS 60000

/* A socket on a free port of the loopback address, not yet listening. */
int loopback_bind(void);

/* A new channel to it. */
struct guest_channel *loopback_channel(int listener);

/* Opens a call of ProcessService, with an empty request. */
struct guest_call *loopback_call(struct guest_channel *channel, const char *method,
                                 bool streams_replies, int64_t timeout_ms, int cancel_fd);
