#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/arena/arena.h"
#include "lib/error/error.h"

/* Removes, in place and by the text alone, each "." and empty part and each ".." that can go. */
void path_clean(char *path);

/* One of E2B's paths, where "~" is the home, as FileService takes it: in `arena`, with a NUL after
 * it. */
int path_to_native(const char *path, struct arena *arena, ProtobufCBinaryData *out,
                   struct error *err);
