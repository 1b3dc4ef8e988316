#include "lib/text/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

bool text_format(char *out, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(out, size, format, args);
    va_end(args);
    return length >= 0 && (size_t)length < size;
}

bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

/* The length of the character at `bytes`, or 0 if it is cut, overlong or no scalar value. */
static size_t character_length(const uint8_t *bytes, size_t size)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (length > size)
        return 0;

    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < least[length] || value > 0x10ffff || surrogate ? 0 : length;
}

size_t text_utf8_prefix(const void *data, size_t size)
{
    size_t valid = 0;
    while (valid < size) {
        size_t length = character_length((const uint8_t *)data + valid, size - valid);
        if (length == 0)
            break;
        valid += length;
    }
    return valid;
}

bool text_is_plain(const void *data, size_t size)
{
    return size == 0 || (!memchr(data, '\0', size) && text_utf8_prefix(data, size) == size);
}

void text_make_utf8(char *text)
{
    size_t size = strlen(text);
    for (size_t at = 0; (at += text_utf8_prefix(text + at, size - at)) < size; at++)
        text[at] = '?';
}
