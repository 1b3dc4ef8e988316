#include "cli/mcp/excerpt.h"

#include <inttypes.h>

#include "lib/text/text.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define CHARACTER_MAX 4

void excerpt_add(struct excerpt *excerpt, const void *data, size_t size)
{
    size_t half = excerpt->limit / 2, room = half - excerpt->start.size;
    size_t first = size < room ? size : room;
    excerpt->total += size;
    buffer_append(&excerpt->start, data, first);
    buffer_append(&excerpt->end, (const char *)data + first, size - first);
    if (excerpt->end.size > half)
        buffer_consume(&excerpt->end, excerpt->end.size - half);
}

/* The length of the control sequence at the start of `data`, or zero. */
static size_t sequence_length(const char *data, size_t size)
{
    if (size < 2 || data[0] != '\033' || data[1] != '[')
        return 0;
    size_t length = 2;
    while (length < size && data[length] >= ' ' && data[length] <= '?')
        length++;
    return length < size && data[length] >= '@' && data[length] <= '~' ? length + 1 : 0;
}

/* The same for a character other than NUL. */
static size_t character_length(const char *data, size_t size)
{
    for (size_t length = 1; *data && length <= size && length <= CHARACTER_MAX; length++) {
        if (text_utf8_prefix(data, length) == length)
            return length;
    }
    return 0;
}

/* Appends `data` as UTF-8, without a terminal's colour codes. NUL, and each byte that is no part of
 * a character, becomes U+FFFD. */
static void excerpt_clean(const char *data, size_t size, struct buffer *out)
{
    for (size_t at = 0; at < size;) {
        size_t skipped = sequence_length(data + at, size - at);
        size_t kept = skipped ? 0 : character_length(data + at, size - at);
        if (skipped || kept)
            buffer_append(out, data + at, kept);
        else
            buffer_append_text(out, REPLACEMENT);
        at += skipped + kept ?: 1;
    }
}

void excerpt_write(const struct excerpt *excerpt, struct buffer *out)
{
    uint64_t omitted = excerpt->total - excerpt->start.size - excerpt->end.size;
    struct buffer joined = {0};
    buffer_append(&joined, excerpt->start.data, excerpt->start.size);
    if (omitted > 0)
        buffer_printf(&joined, "\n[... %" PRIu64 " bytes left out ...]\n", omitted);
    buffer_append(&joined, excerpt->end.data, excerpt->end.size);
    out->failed |= joined.failed || excerpt->start.failed || excerpt->end.failed;
    excerpt_clean(joined.data, joined.size, out);
    buffer_free(&joined);
}

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->start);
    buffer_free(&excerpt->end);
}
