#pragma once

#include <stdint.h>

#include "lib/text/buffer.h"
#include "lib/text/quantity.h"

/* The frames of a stream in the Connect protocol: a byte of flags, a 32-bit big-endian size, and
 * that many bytes. */

#define FRAME_SIZE_MAX (16 * MIB)
#define FRAME_MESSAGE 0
#define FRAME_END_OF_STREAM 2

/* Takes a request's bytes as they come. Start it zeroed. */
struct frame_reader {
    struct buffer partial;
};

/* Calls `take` with each message that `data` completes, and stops if that fails. A frame that is
 * too large or has any flag is ERROR_INVALID. */
int frames_read(struct frame_reader *reader, const void *data, size_t size,
                int (*take)(void *context, const char *message, size_t size, struct error *err),
                void *context, struct error *err);

/* ERROR_INVALID if the bytes ended inside a frame. */
int frames_check_end(const struct frame_reader *reader, struct error *err);

/* Suits AUTO. */
void frames_free(struct frame_reader *reader);

/* Starts a frame, which is all that is appended to `out` until frame_end() gets the result. */
size_t frame_begin(struct buffer *out, uint8_t flags);
void frame_end(struct buffer *out, size_t start);

/* Appends a whole frame. */
void frame_append(struct buffer *out, uint8_t flags, const char *text);
