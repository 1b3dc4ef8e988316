#pragma once

#include "lib/sys/clock.h"
#include "tests/unit/unit.h"

/* How long a test waits for what should take a moment. */
#define PATIENCE_MS 30000

/* Asserts that another thread makes `condition` true. */
#define assert_eventually(condition)                                                               \
    do {                                                                                           \
        int64_t give_up_ = clock_now_ms() + PATIENCE_MS;                                           \
        while (!(condition) && clock_now_ms() < give_up_)                                          \
            clock_sleep_ms(1);                                                                     \
        assert_true(condition);                                                                    \
    } while (0)
