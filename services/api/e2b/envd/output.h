#pragma once

#include "services/api/e2b/envd/call.h"
#include "services/api/e2b/envd/whole.h"

/* A command's events, as E2B's. */

#define OUTPUT_KEEPALIVE "{\"event\":{\"keepalive\":{}}}"

struct output_state {
    bool started;
    bool terminal;
    struct whole_text streams[2];
};

/* Each is a connect_method's `translate`: for the call that began the command, and for a later
 * one. */
int output_of_start(struct envd_call *call, void *state, const void *reply, struct buffer *out,
                    struct error *err);
int output_of_connect(struct envd_call *call, void *state, const void *reply, struct buffer *out,
                      struct error *err);
