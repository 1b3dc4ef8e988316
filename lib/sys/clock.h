#pragma once

#include <stdint.h>

static const int64_t NS_PER_SECOND = 1000000000;

/* Milliseconds on the monotonic clock. Every deadline in Berth is one of these. */
int64_t clock_now_ms(void);

/* Microseconds on the same clock, for timing. */
int64_t clock_now_us(void);

/* Goes on while the host is suspended, as what is promised to another host must. No deadline. */
int64_t clock_since_boot_ms(void);

/* Nanoseconds since 1970. */
int64_t clock_unix_ns(void);

#define CLOCK_NEVER INT64_MAX

/* What is left until `deadline_ms`, as poll() takes it: never negative but -1 for CLOCK_NEVER. */
int clock_poll_timeout(int64_t deadline_ms);

void clock_sleep_ms(int64_t duration_ms);

#define CLOCK_TEXT_SIZE 32

/* Writes RFC 3339 in UTC, to the millisecond. */
void clock_format(int64_t unix_ns, char out[CLOCK_TEXT_SIZE]);
