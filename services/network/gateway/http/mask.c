#include "services/network/gateway/http/mask.h"

#include <string.h>
#include <sys/param.h>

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

/* The longest end of `data` that is the start of a form. */
static size_t open_ending(const struct mask *mask, const char *data, size_t size)
{
    size_t longest = 0;
    for (const struct mask_form *form = mask->forms; form; form = form->next) {
        for (size_t length = MIN(form->size - 1, size); length > longest; length--) {
            const char *start = data + size - length;
            if (*start == form->bytes[0] && memcmp(start, form->bytes, length) == 0)
                longest = length;
        }
    }
    return longest;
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

size_t mask_stream(struct mask *mask, char *data, size_t held, size_t added)
{
    if (!mask->forms)
        return 0;
    if (mask->framed)
        return mask_frames(mask, data, held, added);
    mask_text(mask, data, held + added);
    return open_ending(mask, data, held + added);
}
