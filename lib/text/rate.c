#include "lib/text/rate.h"

#include <ctype.h>
#include <string.h>

#include "lib/sys/cleanup.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define COUNT_MAX 1000000000
#define SECOND_MS UINT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* Zero if the text is no period. */
static uint64_t parse_period(const char *text)
{
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {
        {"s", SECOND_MS},   {"sec", SECOND_MS},    {"second", SECOND_MS}, {"m", MINUTE_MS},
        {"min", MINUTE_MS}, {"minute", MINUTE_MS}, {"h", HOUR_MS},        {"hour", HOUR_MS},
        {"d", DAY_MS},      {"day", DAY_MS},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text_equal(text, units[i].name))
            return units[i].ms;
    }
    struct error ignored;
    uint64_t ms;
    return isdigit((unsigned char)*text) && quantity_parse_ms(text, &ms, &ignored) == 0 ? ms : 0;
}

int rate_parse(const char *text, struct rate *out, struct error *err)
{
    char copy[QUANTITY_TEXT_SIZE];
    struct rate rate = {0};
    char *slash = TEXT_COPY(copy, text) ? strchr(copy, '/') : NULL;
    if (slash) {
        *slash = '\0';
        if (quantity_parse_count(copy, &rate.count, err) == 0)
            rate.period_ms = parse_period(slash + 1);
    }
    if (rate.count == 0 || rate.count > COUNT_MAX || rate.period_ms == 0 || rate.period_ms > DAY_MS)
        return error_set(err, ERROR_INVALID,
                         "rate \"%.64s\" is not like 10/s, 600/m, 1000/h or 5000/d: a count from 1 "
                         "to %d, in at most a day",
                         text, COUNT_MAX);
    *out = rate;
    return 0;
}
