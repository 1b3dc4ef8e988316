#include "lib/policy/name.h"

#include <ctype.h>
#include <string.h>

#define LABEL_MAX 63

/* Resolvers read "2130706433" and "0x7f.1" as addresses, so neither is a name. */
static bool is_number(const char *label)
{
    bool hex = label[0] == '0' && label[1] == 'x';
    const char *digits = hex ? label + 2 : label;
    return !digits[strspn(digits, hex ? "0123456789abcdef" : "0123456789")];
}

bool name_normalise(const char *text, size_t length, char out[NAME_SIZE])
{
    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length >= NAME_SIZE)
        return false;

    size_t label = 0;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte == '.' && i > label)
            label = i + 1;
        else if (!(isalnum(byte) || byte == '-' || byte == '_') || i - label == LABEL_MAX)
            return false;
        out[i] = (char)tolower(byte);
    }
    out[length] = '\0';
    return label < length && !is_number(out + label);
}

bool name_is_under(const char *name, const char *parent)
{
    size_t length = strlen(name), parent_length = strlen(parent);
    return length > parent_length + 1 && name[length - parent_length - 1] == '.' &&
           strcmp(name + length - parent_length, parent) == 0;
}
