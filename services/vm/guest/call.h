#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "services/vm/guest/channel.h"

/* One call to an agent, which is trusted for nothing: garbage, a lie or silence fails this call and
 * no other. Use from one thread. */
struct guest_call;

struct guest_call_spec {
    const ProtobufCServiceDescriptor *service;
    const char *method;
    bool streams_replies; /* otherwise there must be exactly one */
    int64_t deadline_ms;  /* for the whole call; see clock.h */
    int cancel_fd;        /* ends the call when readable; or -1 */
};

/* Connects, and sends the first request. `channel` must outlive the call. */
int guest_call_open(struct guest_channel *channel, const struct guest_call_spec *spec,
                    const ProtobufCMessage *request, struct guest_call **out, struct error *err);

/* Sends a further request, or with NULL says that there are no more. */
int guest_call_send(struct guest_call *call, const ProtobufCMessage *request, struct error *err);

/* True if the agent has begun to answer, so that it wants no more requests. */
bool guest_call_answered(const struct guest_call *call);

/* Returns 1 and sets `*out_reply`, a pointer to the method's output type that is in `arena` and has
 * passed guest_screen(); or 0 if the call ended well; or -1. */
int guest_call_receive(struct guest_call *call, struct arena *arena, void *out_reply,
                       struct error *err);

/* For a method with one reply: receives it, and the end of the call. */
int guest_call_finish(struct guest_call *call, struct arena *arena, void *out_reply,
                      struct error *err);

/* Gives a second handle, on which another thread may send while `call` receives. Drop both. */
int guest_call_split(const struct guest_call *call, struct guest_call **out, struct error *err);

/* Makes every send and receive fail, on both handles. Safe from any thread. */
void guest_call_abort(const struct guest_call *call);

/* Ends the call and clears `*call`, which may be NULL. Suits AUTO. */
void guest_call_drop(struct guest_call **call);
