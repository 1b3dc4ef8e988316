#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

#include "lib/sys/cleanup.h"
#include "services/vm/death.h"
#include "tests/unit/unit.h"

/* The output is copied to the heap without its NUL, so that reading past it is caught. */
static void explain(Berth__V1__Child child, const char *output, size_t size,
                    char out[DEATH_REASON_SIZE])
{
    AUTO(drop_memory) uint8_t *copy = size ? malloc(size) : NULL;
    if (copy)
        memcpy(copy, output, size);
    child.output = (ProtobufCBinaryData){size, copy};
    death_explain(&child, "terminating on signal ", out);
}

static void test_each_end_has_its_reason(void **state)
{
    static const struct {
        Berth__V1__Child child;
        const char *output;
        const char *reason;
    } cases[] = {
        {{.signal = SIGKILL, .out_of_memory = true},
         "",
         "the VMM was killed: out of memory on the host"},
        {{.signal = SIGSYS}, "reboot: Power down\r\n", "the VMM was killed by signal 31 (SIGSYS)"},
        {{.signal = SIGSEGV}, "a\nassertion\n", "the VMM crashed; its output ends \"assertion\""},
        {{.status = 1}, "one\ntwo\r\n\n", "the VMM exited with status 1: two"},
        {{.status = 0}, "", "the guest rebooted or was reset"},
        {{.status = 0}, "[ 9.1] reboot: Power down\r\n", "the guest powered off"},
        {{.status = 0},
         "[ 1.0] Kernel panic - not syncing: \033[2J\xff\r\n[ 1.1] Call Trace:\r\n",
         "the guest's kernel panicked: ?[2J?"},
        {{.status = 0},
         "{\"message\":\"no disk\"}\r\n[ 1.0] Kernel panic - not syncing: Attempted to kill init!",
         "the guest's kernel panicked, as init ended: no disk"},
        {{.status = 0},
         "Kernel panic - not syncing: Attempted to kill init!",
         "the guest's kernel panicked, as init ended: no reason given"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char reason[DEATH_REASON_SIZE];
        explain(cases[i].child, cases[i].output, strlen(cases[i].output), reason);
        assert_string_equal(reason, cases[i].reason);
    }
}

static void test_any_console_gives_a_printable_line(void **state)
{
    static const char *const pieces[] = {
        "Kernel panic - not syncing: ",
        "Attempted to kill init",
        "\"message\":\"",
        "\"}",
        "\n",
        "terminating on signal ",
        "\xe2\x82",
    };
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        char output[2048];
        char *end = output;
        for (int count = rand_r(&seed) % 60; count > 0; count--) {
            size_t pick = (size_t)rand_r(&seed) % (COUNT_OF(pieces) + 2);
            if (pick < COUNT_OF(pieces))
                end = stpcpy(end, pieces[pick]);
            else
                *end++ = (char)rand_r(&seed);
        }
        char reason[DEATH_REASON_SIZE];
        explain((Berth__V1__Child){.status = (uint32_t)round % 2}, output, (size_t)(end - output),
                reason);
        assert_true(reason[0] != '\0');
        for (const char *at = reason; *at; at++)
            assert_in_range(*at, ' ', '~');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_end_has_its_reason),
        cmocka_unit_test(test_any_console_gives_a_printable_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
