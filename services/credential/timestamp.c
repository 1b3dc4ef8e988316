#include "services/credential/timestamp.h"

#include <ctype.h>
#include <stdbool.h>
#include <time.h>

#define NS_PER_SECOND INT64_C(1000000000)
#define YEAR_FIRST 1970
#define YEAR_LAST 2200
#define TM_YEAR_BASE 1900

static const char *read_fraction(const char *text, int64_t *out_ns)
{
    if (*text != '.')
        return text;
    int64_t weight = NS_PER_SECOND;
    for (text++; isdigit((unsigned char)*text); text++) {
        weight /= 10;
        *out_ns += (*text - '0') * weight;
    }
    return text;
}

static bool parse(const char *text, int64_t *out_ns)
{
    struct tm date = {0};
    struct tm zone = {0};
    int64_t fraction_ns = 0;
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &date);
    if (rest)
        rest = strptime(read_fraction(rest, &fraction_ns), "%z", &zone);
    int year = date.tm_year + TM_YEAR_BASE;
    if (!rest || *rest || year < YEAR_FIRST || year > YEAR_LAST)
        return false;

    /* timegm() turns the 30th of February into a day in March. */
    int month = date.tm_mon;
    int64_t seconds = timegm(&date) - zone.tm_gmtoff;
    *out_ns = seconds * NS_PER_SECOND + fraction_ns;
    return date.tm_mon == month && seconds >= 0;
}

int timestamp_normalise(const char *text, const char *field, char out[CLOCK_TEXT_SIZE],
                        struct error *err)
{
    int64_t unix_ns;
    if (!parse(text, &unix_ns))
        return error_set(err, ERROR_INVALID,
                         "%s: \"%.64s\" is not a time such as 2030-01-31T12:00:00Z, from %d to %d",
                         field, text, YEAR_FIRST, YEAR_LAST);
    clock_format(unix_ns, out);
    return 0;
}
