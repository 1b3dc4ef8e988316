#pragma once

#include <protobuf-c/protobuf-c.h>

#include "berth/v1/guest.pb-c.h"
#include "lib/error/error.h"
#include "lib/guestwire/wire.h"

/* As wire_decode(), but the message is also fit to pass on. Unknown fields are dropped, enums must
 * be known, and strings must be UTF-8 with no control character, as they go on into JSON, headers
 * and event streams. */
void *guest_screen(const struct wire_frame *frame, const ProtobufCMessageDescriptor *type,
                   size_t memory_limit, struct arena *arena, struct error *err);

/* Fills `err` from a guest's failed status, and returns -1. A guest cannot use the kinds or words
 * that would make a caller retry, or doubt its own key. */
int guest_screen_failure(const Berth__V1__CallStatus *status, struct error *err);
