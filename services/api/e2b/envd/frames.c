#include "services/api/e2b/envd/frames.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#define HEADER_SIZE 5

static size_t declared_size(const char *header)
{
    uint32_t size;
    memcpy(&size, header + 1, sizeof(size));
    return be32toh(size);
}

static int check_header(const char *header, struct error *err)
{
    if (header[0] != FRAME_MESSAGE)
        return error_set(err, ERROR_INVALID,
                         "a frame has the flags %#x: send messages only, and uncompressed",
                         (unsigned)(uint8_t)header[0]);
    if (declared_size(header) > FRAME_SIZE_MAX)
        return error_set(err, ERROR_INVALID, "a frame of %zu bytes is over the limit of 16 MiB",
                         declared_size(header));
    return 0;
}

/* The size that `partial` must reach before there is more to learn from it. */
static size_t goal(const struct buffer *partial)
{
    return HEADER_SIZE + (partial->size < HEADER_SIZE ? 0 : declared_size(partial->data));
}

int frames_read(struct frame_reader *reader, const void *data, size_t size,
                int (*take)(void *context, const char *message, size_t size, struct error *err),
                void *context, struct error *err)
{
    struct buffer *partial = &reader->partial;
    for (size_t at = 0; at < size;) {
        size_t count = MIN(size - at, goal(partial) - partial->size);
        buffer_append(partial, (const char *)data + at, count);
        at += count;
        if (buffer_check(partial, err) < 0 ||
            (partial->size == HEADER_SIZE && check_header(partial->data, err) < 0))
            return -1;
        if (partial->size < goal(partial))
            continue;
        if (take(context, partial->data + HEADER_SIZE, partial->size - HEADER_SIZE, err) < 0)
            return -1;
        partial->size = 0;
    }
    return 0;
}

int frames_check_end(const struct frame_reader *reader, struct error *err)
{
    if (reader->partial.size > 0)
        return error_set(err, ERROR_INVALID, "the request ends inside a frame");
    return 0;
}

void frames_free(struct frame_reader *reader)
{
    buffer_free(&reader->partial);
}

size_t frame_begin(struct buffer *out, uint8_t flags)
{
    size_t start = out->size;
    buffer_append(out, (uint8_t[HEADER_SIZE]){flags}, HEADER_SIZE);
    return start;
}

void frame_end(struct buffer *out, size_t start)
{
    if (out->failed)
        return;
    uint32_t size = htobe32((uint32_t)(out->size - start - HEADER_SIZE));
    memcpy(out->data + start + 1, &size, sizeof(size));
}

void frame_append(struct buffer *out, uint8_t flags, const char *text)
{
    size_t start = frame_begin(out, flags);
    buffer_append_text(out, text);
    frame_end(out, start);
}
