#pragma once

#include "lib/text/buffer.h"
#include "services/api/e2b/envd/call.h"

/* Appends a ListDirResponse for the folder and those below it to `depth`, which is at least 1. */
int listing_append(struct envd_call *call, ProtobufCBinaryData path, uint32_t depth,
                   struct buffer *reply, struct error *err);
