#include "services/network/gateway/http/mask.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define ENVELOPE_HEADER_SIZE 5
/* Compressed, Connect's end of the stream, and gRPC-Web's trailers. */
#define ENVELOPE_FLAGS 0x83

struct mask_form {
    struct mask_form *next; /* no longer than this one, which may contain it */
    size_t size;
    char bytes[];
};

bool mask_add(struct mask *mask, struct arena *arena, const void *form, size_t size)
{
    if (size == 0)
        return true;
    struct mask_form *added = arena_alloc(arena, 1, sizeof(*added) + size);
    if (!added)
        return false;
    struct mask_form **place = &mask->forms;
    while (*place && (*place)->size > size)
        place = &(*place)->next;
    added->next = *place;
    added->size = size;
    memcpy(added->bytes, form, size);
    *place = added;
    return true;
}

void mask_text(const struct mask *mask, char *text, size_t size)
{
    for (const struct mask_form *form = mask->forms; form; form = form->next) {
        char *at = text;
        while ((at = memmem(at, size - (size_t)(at - text), form->bytes, form->size))) {
            memset(at, '*', form->size);
            at += form->size;
        }
    }
}

static size_t hold_limit(const struct mask *mask)
{
    return mask->forms->size - 1;
}

/* The longest end of `data` that could be the start of any secret of this length. */
static size_t open_ending(const struct mask *mask, const char *data, size_t size)
{
    size_t limit = MIN(hold_limit(mask), size), length = 0;
    while (length < limit && !iscntrl((unsigned char)data[size - length - 1]))
        length++;
    return length;
}

/* Takes one byte of a frame's header (RFC 6455, 5.2), and at its last sets `frame_left`. */
static void read_header_byte(struct mask *mask, uint8_t byte)
{
    mask->header[mask->header_size++] = byte;
    if (mask->header_size < 2)
        return;
    uint8_t length = mask->header[1] & 0x7f;
    size_t extended = length == 127 ? 8 : length == 126 ? 2 : 0;
    if (mask->header_size < 2 + extended + (mask->header[1] & 0x80 ? 4 : 0))
        return;
    mask->frame_left = extended ? 0 : length;
    for (size_t i = 0; i < extended; i++)
        mask->frame_left = mask->frame_left << 8 | mask->header[2 + i];
    mask->header_size = 0;
}

static size_t mask_frames(struct mask *mask, char *data, size_t held, size_t added)
{
    char *at = data + held, *end = at + added;
    while (at < end) {
        if (mask->frame_left == 0) {
            read_header_byte(mask, (uint8_t)*at++);
            continue;
        }
        size_t size = MIN(mask->frame_left, (size_t)(end - at));
        mask->frame_left -= size;
        mask_text(mask, at - held, held + size);
        held = mask->frame_left > 0 ? open_ending(mask, at - held, held + size) : 0;
        at += size;
    }
    return held;
}

/* Returns whether `data` ends with a message. What has no valid flags was wrongly labelled. */
static bool follow_envelopes(struct mask *mask, const char *data, size_t size)
{
    for (const char *end = data + size; data < end;) {
        if (mask->header_size == ENVELOPE_HEADER_SIZE) {
            size_t skipped = MIN(mask->frame_left, (size_t)(end - data));
            mask->frame_left -= skipped;
            data += skipped;
        } else if (mask->header_size++ > 0) {
            mask->frame_left = mask->frame_left << 8 | (uint8_t)*data++;
        } else if ((uint8_t)*data++ & ~ENVELOPE_FLAGS) {
            mask->framing = MASK_UNFRAMED;
            return false;
        }
        if (mask->header_size == ENVELOPE_HEADER_SIZE && mask->frame_left == 0)
            mask->header_size = 0;
    }
    return mask->header_size == 0;
}

/* Hides the rest of a form that began in what was released. */
static void mask_continuation(const struct mask *mask, char *data, size_t size)
{
    char *copy = mask->released + mask->released_size;
    size = MIN(size, hold_limit(mask));
    memcpy(copy, data, size);
    mask_text(mask, mask->released, mask->released_size + size);
    memcpy(data, copy, size);
}

size_t mask_stream(struct mask *mask, char *data, size_t held, size_t added)
{
    if (!mask->forms)
        return 0;
    if (mask->framing == MASK_WEBSOCKET)
        return mask_frames(mask, data, held, added);
    bool whole = mask->framing == MASK_ENVELOPES && follow_envelopes(mask, data + held, added);
    size_t size = held + added;
    if (mask->released_size > 0)
        mask_continuation(mask, data, size);
    mask_text(mask, data, size);
    held = whole ? 0 : open_ending(mask, data, size);
    if (held < size)
        mask->released_size = 0;
    return held;
}

bool mask_release(struct mask *mask, struct arena *arena, const char *data, size_t held)
{
    size_t limit = hold_limit(mask);
    if (!mask->released)
        mask->released = arena_alloc(arena, 2, limit);
    if (!mask->released)
        return false;
    size_t kept = MIN(mask->released_size, limit - held);
    memmove(mask->released, mask->released + mask->released_size - kept, kept);
    memcpy(mask->released + kept, data, held);
    mask->released_size = kept + held;
    return true;
}
