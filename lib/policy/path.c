#include "lib/policy/path.h"

#include <ctype.h>
#include <string.h>

#include "lib/text/encoding.h"

/* More layers of escapes than this are ambiguous in themselves. */
#define DECODINGS_MAX 3

/* The byte that an escape at `text` stands for, or -1. */
static int read_escape(const char *text)
{
    if (text[0] != '%' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
        return -1;
    char digits[] = {(char)tolower(text[1]), (char)tolower(text[2]), '\0'};
    unsigned char byte = 0;
    return hex_decode(digits, &byte, 1) ? byte : -1;
}

/* Decodes in place all escapes but those of NUL and of the bytes in `keep`, which it puts in upper
 * case. Returns whether it decoded any. */
static bool decode(char *text, const char *keep)
{
    bool decoded = false;
    char *out = text;
    while (*text) {
        int byte = read_escape(text);
        if (byte < 0) {
            *out++ = *text++;
        } else if (strchr(keep, byte)) {
            for (int i = 0; i < 3; i++)
                *out++ = (char)toupper((unsigned char)*text++);
        } else {
            *out++ = (char)byte;
            text += 3;
            decoded = true;
        }
    }
    *out = '\0';
    return decoded;
}

static void flatten(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (*in == ';')
            in += strcspn(in, "/\\") - 1;
        else if (*in != '/' && *in != '\\')
            *out++ = (char)tolower((unsigned char)*in);
        else if (out == text || out[-1] != '/')
            *out++ = '/';
    }
    *out = '\0';
}

static bool has_dot_segment(const char *text)
{
    for (const char *at = strstr(text, "/."); at; at = strstr(at + 1, "/.")) {
        char after = at[at[2] == '.' ? 3 : 2];
        if (after == '/' || after == '\0')
            return true;
    }
    return false;
}

static bool has_broken_escape(const char *text)
{
    for (const char *at = strchr(text, '%'); at; at = strchr(at + 1, '%')) {
        if (read_escape(at) < 0)
            return true;
    }
    return false;
}

void path_read(const char *target, struct path *out)
{
    size_t length = strcspn(target, "?");
    out->ambiguous = length >= PATH_TEXT_MAX;
    if (out->ambiguous)
        length = 0;
    *(char *)mempcpy(out->strict, target, length) = '\0';
    memcpy(out->loose, out->strict, length + 1);
    out->ambiguous |= has_broken_escape(out->strict) || strchr(out->strict, '#');

    decode(out->strict, "/%");
    int decodings = 0;
    while (decodings <= DECODINGS_MAX && decode(out->loose, ""))
        decodings++;
    out->ambiguous |= decodings > DECODINGS_MAX || strstr(out->loose, "%00");
    flatten(out->loose);
    out->ambiguous |= has_dot_segment(out->loose);
}

bool path_matches(const char *pattern, const char *reading)
{
    size_t length = strcspn(pattern, "*");
    if (!pattern[length])
        return strcmp(pattern, reading) == 0;
    if (strncmp(pattern, reading, length) != 0)
        return false;

    /* Taking the first place that each piece fits never loses a match, and needs no going back. */
    reading += length;
    size_t left = strlen(reading);
    for (;;) {
        pattern += length + 1;
        length = strcspn(pattern, "*");
        if (!pattern[length])
            return left >= length && strcmp(reading + left - length, pattern) == 0;
        const char *found = memmem(reading, left, pattern, length);
        if (!found)
            return false;
        left -= (size_t)(found - reading) + length;
        reading = found + length;
    }
}
