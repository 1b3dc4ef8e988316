#pragma once

/* cmocka, after the headers that it needs first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "lib/error/error.h"

/* Asserts that `call` succeeded, and otherwise shows the error that it left in `err`. */
#define assert_ok(call, err)                                                                       \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s: %s", #call, (err).message);                                              \
    } while (0)

/* Asserts that `call` failed with this kind, and a message that contains `text`. */
#define assert_fails(call, err, expected_kind, text)                                               \
    do {                                                                                           \
        assert_true((call) < 0);                                                                   \
        assert_string_equal(error_kind_name((err).kind), error_kind_name(expected_kind));          \
        if (!strstr((err).message, text))                                                          \
            fail_msg("\"%s\" does not contain \"%s\"", (err).message, text);                       \
    } while (0)
