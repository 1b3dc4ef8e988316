#include "lib/text/quantity.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "lib/text/text.h"

struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit byte_units[] = {
    {"", 1},     {"b", 1},    {"k", KIB},   {"kb", KIB},  {"ki", KIB}, {"kib", KIB}, {"m", MIB},
    {"mb", MIB}, {"mi", MIB}, {"mib", MIB}, {"g", GIB},   {"gb", GIB}, {"gi", GIB},  {"gib", GIB},
    {"t", TIB},  {"tb", TIB}, {"ti", TIB},  {"tib", TIB}, {0},
};

static const struct unit time_units[] = {
    {"", 1000},     {"ms", 1},      {"s", 1000},     {"m", 60000},
    {"min", 60000}, {"h", 3600000}, {"d", 86400000}, {0},
};

static bool read_digits(const char **text, uint64_t *out)
{
    const char *start = *text;
    uint64_t value = 0;
    for (; isdigit((unsigned char)**text); (*text)++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, **text - '0', &value))
            return false;
    }
    *out = value;
    return *text > start;
}

/* Reads one number and its unit, and adds their product to `*total`. */
static bool read_term(const char **text, const struct unit *unit, uint64_t *total)
{
    uint64_t whole;
    if (!read_digits(text, &whole))
        return false;
    double fraction = 0;
    if (**text == '.') {
        if (!isdigit((unsigned char)*++*text))
            return false;
        double divisor = 1;
        for (; isdigit((unsigned char)**text); (*text)++) {
            divisor *= 10;
            fraction += (**text - '0') / divisor;
        }
    }

    *text += strspn(*text, " ");
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length]))
        length++;
    while (unit->name &&
           (strlen(unit->name) != length || strncasecmp(unit->name, *text, length) != 0))
        unit++;
    *text += length;
    if (!unit->name || (length == 0 && **text))
        return false;

    /* No fraction of the smallest unit, and none that rounds away: zero often means "never". */
    uint64_t part = (uint64_t)(fraction * (double)unit->scale + 0.5);
    if (fraction > 0 && (unit->scale == 1 || (whole == 0 && part == 0)))
        return false;
    return !__builtin_mul_overflow(whole, unit->scale, &whole) &&
           !__builtin_add_overflow(whole, part, &whole) &&
           !__builtin_add_overflow(*total, whole, total) && *total <= INT64_MAX;
}

int quantity_parse_count(const char *text, uint64_t *out, struct error *err)
{
    const char *at = text;
    uint64_t value;
    if (!read_digits(&at, &value) || *at)
        return error_set(err, ERROR_INVALID, "\"%.64s\" is not a whole number", text);
    *out = value;
    return 0;
}

int quantity_parse_bytes(const char *text, uint64_t *out, struct error *err)
{
    const char *at = text;
    uint64_t total = 0;
    if (!read_term(&at, byte_units, &total) || *at)
        return error_set(err, ERROR_INVALID, "\"%.64s\" is not a size such as 512M or 10G", text);
    *out = total;
    return 0;
}

int quantity_parse_ms(const char *text, uint64_t *out, struct error *err)
{
    const char *at = text;
    uint64_t total = 0;
    do {
        /* Only a lone number may go without a unit: "1h30" does not mean 30 more seconds. */
        bool first = at == text;
        at += first ? 0 : strspn(at, " ");
        if (!read_term(&at, time_units, &total) || (!first && !isalpha((unsigned char)at[-1])))
            return error_set(err, ERROR_INVALID, "\"%.64s\" is not a duration such as 30s or 6h",
                             text);
    } while (*at);
    *out = total;
    return 0;
}

const char *quantity_format_count(uint64_t count, char out[QUANTITY_TEXT_SIZE])
{
    size_t length = 1;
    for (uint64_t rest = count; rest >= 10; rest /= 10)
        length++;
    for (out[length] = '\0'; length > 0; count /= 10)
        out[--length] = (char)('0' + count % 10);
    return out;
}

const char *quantity_format_bytes(uint64_t bytes, char out[QUANTITY_TEXT_SIZE])
{
    int step = 0;
    while (step < 4 && bytes >> (10 * (step + 1)))
        step++;
    uint64_t scale = UINT64_C(1) << (10 * step);
    text_format(out, QUANTITY_TEXT_SIZE, "%.*f%c", bytes % scale ? 1 : 0,
                (double)bytes / (double)scale, "BKMGT"[step]);
    return out;
}
