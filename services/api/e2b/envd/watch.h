#pragma once

#include "services/api/e2b/envd/call.h"
#include "services/api/e2b/envd/message.h"

/* The parts of the connect_methods that watch a folder. */

int watch_open(struct envd_call *call, struct message *request, struct error *err);

/* `state` is a bool. */
int watch_translate(struct envd_call *call, void *state, const void *reply, struct buffer *out,
                    struct error *err);

int watch_create(struct envd_call *call, struct message *request, struct buffer *reply,
                 struct error *err);
int watch_poll(struct envd_call *call, struct message *request, struct buffer *reply,
               struct error *err);
int watch_remove(struct envd_call *call, struct message *request, struct buffer *reply,
                 struct error *err);
