#include "services/api/e2b/envd/whole.h"

#include <string.h>

static size_t character_size(uint8_t first)
{
    if (first < 0xc2 || first > 0xf4)
        return 1;
    return first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
}

void whole_take(struct whole_text *text, const void *data, size_t size, struct buffer *out)
{
    size_t start = out->size;
    buffer_append(out, text->held, text->held_size);
    buffer_append(out, data, size);
    text->held_size = 0;
    for (size_t tail = 1; tail <= sizeof(text->held) && tail <= out->size - start; tail++) {
        uint8_t byte = (uint8_t)out->data[out->size - tail];
        if (character_size(byte) > tail) {
            out->size -= tail;
            memcpy(text->held, out->data + out->size, tail);
            text->held_size = tail;
        }
        if ((byte & 0xc0) != 0x80)
            return;
    }
}
