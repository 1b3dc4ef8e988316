#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/error/error.h"

/* Bytes that grow. Zero is an empty buffer. After any append, `data` has a NUL past its end.
 * A failed allocation is remembered, so a run of appends needs one buffer_check() at its end. */
struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds `size` bytes for the caller to fill, and returns them, or NULL. */
void *buffer_extend(struct buffer *buffer, size_t size);

/* Drops bytes from the front. */
void buffer_consume(struct buffer *buffer, size_t size);

int buffer_check(const struct buffer *buffer, struct error *err);

/* Leaves an empty buffer. Suits AUTO. */
void buffer_free(struct buffer *buffer);
