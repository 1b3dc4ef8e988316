#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Formats into `out`, which always ends in a NUL. Returns false if the text was cut. */
bool text_format(char *out, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Copies into a char array, as text_format() does. */
#define TEXT_COPY(array, text) text_format(array, sizeof(array), "%s", text)

bool text_equal(const char *a, const char *b);

/* Returns what follows `prefix`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Cuts white space from both ends, in place, and returns the new start. */
char *text_trim(char *text);

/* The length of the longest start of `data` that is whole, valid UTF-8. */
size_t text_utf8_prefix(const void *data, size_t size);

/* True for valid UTF-8 with no NUL: what a C string, a JSON string and PostgreSQL can all hold. */
bool text_is_plain(const void *data, size_t size);

/* Replaces each byte that is not valid UTF-8 with '?'. */
void text_make_utf8(char *text);
