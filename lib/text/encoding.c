#include "lib/text/encoding.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "lib/text/buffer.h"

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void hex_encode(const void *data, size_t size, char *out)
{
    const uint8_t *bytes = data;
    for (size_t i = 0; i < size; i++) {
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    *out = '\0';
}

static int hex_digit(char digit)
{
    if (!isxdigit((unsigned char)digit))
        return -1;
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

static int hex_pair(const char *pair)
{
    int high = hex_digit(pair[0]);
    int low = hex_digit(pair[1]);
    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

bool hex_decode(const char *text, void *out, size_t size)
{
    if (strlen(text) != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        int value = hex_pair(text + 2 * i);
        if (value < 0)
            return false;
        ((uint8_t *)out)[i] = (uint8_t)value;
    }
    return true;
}

void base64_encode(const void *data, size_t size, struct buffer *out)
{
    const uint8_t *bytes = data;
    char *text = buffer_extend(out, (size + 2) / 3 * 4);
    for (size_t at = 0; text && at < size; at += 3) {
        size_t count = size - at < 3 ? size - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            *text++ = (char)(i <= count ? base64_digits[group >> (18 - 6 * i) & 63] : '=');
    }
}

static int base64_digit(char digit)
{
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    if (digit == '+' || digit == '-')
        return 62;
    return digit == '/' || digit == '_' ? 63 : -1;
}

bool base64_decode(const char *text, size_t length, struct buffer *out)
{
    for (int padding = 0; padding < 2 && length > 0 && text[length - 1] == '='; padding++)
        length--;
    if (length % 4 == 1)
        return false;

    uint8_t *bytes = buffer_extend(out, length * 3 / 4);
    uint32_t group = 0;
    int bits = 0;
    for (size_t i = 0; bytes && i < length; i++) {
        int value = base64_digit(text[i]);
        if (value < 0)
            return false;
        group = group << 6 | (uint32_t)value;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            *bytes++ = (uint8_t)(group >> bits);
        }
    }
    return true;
}

void percent_encode(const void *data, size_t size, const char *keep, struct buffer *out)
{
    const uint8_t *bytes = data;
    buffer_append(out, "", 0);
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = bytes[i];
        if (byte && byte < 0x80 && (isalnum(byte) || strchr("-._~", byte) || strchr(keep, byte)))
            buffer_append(out, &byte, 1);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}

bool percent_decode(const char *text, size_t length, struct buffer *out)
{
    buffer_append(out, "", 0);
    for (size_t i = 0; i < length; i++) {
        int value = (uint8_t)text[i];
        if (value == '%') {
            value = length - i < 3 ? -1 : hex_pair(text + i + 1);
            i += 2;
        }
        if (value < 0)
            return false;
        buffer_append(out, &(uint8_t){(uint8_t)value}, 1);
    }
    return true;
}
