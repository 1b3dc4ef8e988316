#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/arena/arena.h"

#define MASK_FRAME_HEADER_MAX 14

/* Hides the forms of a secret in a response. Each is overwritten by as many asterisks, so lengths
 * and framing stay true. Zero hides nothing. */
struct mask {
    struct mask_form *forms;
    /* The stream is WebSocket frames. The end of one releases what is held, or a message that ended
     * as a secret begins would wait for the next. */
    bool framed;
    uint8_t header[MASK_FRAME_HEADER_MAX];
    size_t header_size;
    uint64_t frame_left;
};

/* Copies the form. Returns false for want of memory. */
bool mask_add(struct mask *mask, struct arena *arena, const void *form, size_t size);

/* For text that is whole. */
void mask_text(const struct mask *mask, char *text, size_t size);

/* For a stream. `data` is the `held` bytes that the last call held back, then `added` new ones.
 * Returns how many at its end might begin a secret, and must be held back in turn. */
size_t mask_stream(struct mask *mask, char *data, size_t held, size_t added);
