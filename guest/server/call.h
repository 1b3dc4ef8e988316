#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"
#include "lib/guestwire/wire.h"

/* One call from the host, served by one thread. */
struct call {
    struct agent *agent;
    struct arena arena; /* freed when the call ends */
    struct wire wire;
    int wake_fd; /* an eventfd, by which other threads end call_wait() */
};

/* Queues a reply, and waits while the host is behind. A method with one reply sends it this way
 * too. */
int call_reply(struct call *call, const ProtobufCMessage *reply, struct error *err);
int call_reply_empty(struct call *call, struct error *err);

/* Waits for a request. Returns 1 and sets `*out_request`, which is in `arena`; or 0 at the end of a
 * stream; or -1. */
int call_receive(struct call *call, const ProtobufCMessageDescriptor *type, struct arena *arena,
                 void *out_request, struct error *err);

/* The same, for a request of which only the field "data" is wanted. That lasts no longer than
 * `arena`, and only until the next request. */
int call_receive_data(struct call *call, const ProtobufCMessageDescriptor *type,
                      struct arena *arena, ProtobufCBinaryData *out, struct error *err);

/* Sends what is queued, and waits for `wake_fd`. Fails if the host leaves first. */
int call_wait(struct call *call, struct error *err);

/* A request's bytes as a string in the call's arena, or NULL: ERROR_INVALID if they hold a NUL. */
char *call_text(struct call *call, ProtobufCBinaryData bytes, const char *field, struct error *err);

/* A string as a reply's bytes, which borrow it. */
ProtobufCBinaryData call_bytes(const char *text);

/* How many items a page of a list has at most, or -1 if too many were asked for. */
int call_page_size(uint32_t requested, struct error *err);

/* A page ends early once its items take this much, so that it fits a frame. */
#define CALL_PAGE_BYTES (768 * KIB)
