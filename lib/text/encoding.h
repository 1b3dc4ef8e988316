#pragma once

#include <stdbool.h>
#include <stddef.h>

struct buffer;

/* Writes lower-case hex and a NUL: `out` holds 2 * size + 1 bytes. */
void hex_encode(const void *data, size_t size, char *out);

/* Reads exactly `size` bytes from `text`. Returns false if it holds anything else. */
bool hex_decode(const char *text, void *out, size_t size);

/* Appends standard base64, padded. */
void base64_encode(const void *data, size_t size, struct buffer *out);

/* Appends what standard or URL-safe base64 holds, padded or not. Returns false if malformed. */
bool base64_decode(const char *text, size_t length, struct buffer *out);

/* Appends `data` with all but URL-unreserved characters and those in `keep` as %XX. */
void percent_encode(const void *data, size_t size, const char *keep, struct buffer *out);

/* Appends `text` with each %XX decoded. Returns false for a broken escape. */
bool percent_decode(const char *text, size_t length, struct buffer *out);
