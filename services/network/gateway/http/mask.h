#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/arena/arena.h"

#define MASK_FRAME_HEADER_MAX 14

/* How a stream marks the ends of its messages. Nothing is held back past one. */
enum mask_framing {
    MASK_UNFRAMED,
    MASK_WEBSOCKET,
    MASK_ENVELOPES, /* of gRPC, gRPC-Web and Connect */
};

/* Hides the forms of a secret in a response. Each is overwritten by as many asterisks, so lengths
 * and framing stay true. Zero hides nothing. */
struct mask {
    struct mask_form *forms;
    enum mask_framing framing;

    /* The rest is private. */
    uint8_t header[MASK_FRAME_HEADER_MAX];
    uint8_t header_size;
    uint64_t frame_left;
    char *released; /* the last bytes that mask_release() let go */
    size_t released_size;
};

/* Copies the form, which has no control character. Returns false for want of memory. */
bool mask_add(struct mask *mask, struct arena *arena, const void *form, size_t size);

/* For text that is whole. */
void mask_text(const struct mask *mask, char *text, size_t size);

/* For a stream. `data` is the `held` bytes that the last call held back, then `added` new ones.
 * Returns how many at its end must be held back in turn. The guest can see that number, so it
 * depends on the length of the longest form, and never on a form's bytes. */
size_t mask_stream(struct mask *mask, char *data, size_t held, size_t added);

/* Lets go of the `held` bytes at `data`, in a stream that is unframed. Should they turn out to have
 * begun a form, its rest is still hidden. Returns false for want of memory. */
bool mask_release(struct mask *mask, struct arena *arena, const char *data, size_t held);
