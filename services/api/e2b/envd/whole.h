#pragma once

#include <stdint.h>

#include "lib/text/buffer.h"

/* Cuts a stream of bytes only between characters of UTF-8, since older clients decode each piece by
 * itself. Bytes that are not UTF-8 pass too. Start it zeroed. */
struct whole_text {
    uint8_t held[3]; /* the start of a character */
    size_t held_size;
};

/* Appends what was held and `data`, but for an unfinished character at their end. */
void whole_take(struct whole_text *text, const void *data, size_t size, struct buffer *out);
