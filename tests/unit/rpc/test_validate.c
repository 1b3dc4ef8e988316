#include <stdlib.h>

#include "lib/rpc/validate.h"
#include "lib/sys/cleanup.h"
#include "lib/text/text.h"
#include "probe.pb-c.h"
#include "tests/unit/unit.h"

#define CHECK(literal, err)                                                                        \
    validate_wire(&probe__note__descriptor, literal, sizeof(literal) - 1, err)

static void faults_are_named(void **state)
{
    struct error err;
    assert_ok(CHECK("", &err), err);
    assert_ok(CHECK("\x0a\x02ok\x12\x02\x00\xff\x28\x01\x32\x02\x00\x01\xf8\x01\x07", &err), err);
    assert_fails(CHECK("\x0a\x03x\x00y", &err), err, ERROR_INVALID, "text must be UTF-8");
    assert_fails(CHECK("\x3a\x03\x0a\x01\xff", &err), err, ERROR_INVALID, "notes: text must");
    assert_fails(CHECK("\x28\x02", &err), err, ERROR_INVALID, "colour has no value numbered 2");
    assert_fails(CHECK("\x28\x81\x80\x80\x80\x10", &err), err, ERROR_INVALID, "4294967297");
    assert_fails(CHECK("\x32\x02\x01\x09", &err), err, ERROR_INVALID, "colours has no value");
    assert_fails(CHECK("\x0a\x05ok", &err), err, ERROR_INVALID, "well-formed probe.Note");
    assert_fails(CHECK("\x0b", &err), err, ERROR_INVALID, "well-formed");
}

static void depth_and_breadth_are_limited(void **state)
{
    struct error err;
    static uint8_t wire[2 * (VALIDATE_FIELDS_MAX + 1)];
    for (size_t i = 0; i < sizeof(wire); i += 2)
        wire[i] = 0x3a; /* an empty note */
    assert_ok(validate_wire(&probe__note__descriptor, wire, sizeof(wire) - 2, &err), err);
    assert_fails(validate_wire(&probe__note__descriptor, wire, sizeof(wire), &err), err,
                 ERROR_INVALID, "fields");

    const size_t size = 2UL * VALIDATE_DEPTH_MAX;
    for (size_t i = 0; i < size; i += 2)
        wire[i + 1] = (uint8_t)(size - i - 2);
    assert_ok(validate_wire(&probe__note__descriptor, wire + 2, size - 2, &err), err);
    assert_fails(validate_wire(&probe__note__descriptor, wire, size, &err), err, ERROR_INVALID,
                 "deep");
}

static void whatever_passes_is_valid(void **state)
{
    static const uint8_t alphabet[] = {0, 1, 2, 3, 0x0a, 0x12, 0x28, 0x30, 0x32, 0x3a, 0x80, 0xff};
    unsigned seed = 1;
    int passed = 0;
    for (int round = 0; round < 200000; round++) {
        uint8_t wire[8];
        size_t size = (size_t)rand_r(&seed) % sizeof(wire) + 1;
        for (size_t i = 0; i < size; i++)
            wire[i] = alphabet[(size_t)rand_r(&seed) % sizeof(alphabet)];

        AUTO(arena_free) struct arena arena = {0};
        struct error err;
        Probe__Note *note;
        if (validate_unpack(&arena, &probe__note__descriptor, wire, size, &note, &err) < 0)
            continue;
        passed++;
        assert_true(text_is_plain(note->text, strlen(note->text)));
        assert_in_range(note->colour, 0, 1);
        for (size_t i = 0; i < note->n_colours; i++)
            assert_in_range(note->colours[i], 0, 1);
    }
    assert_true(passed > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(depth_and_breadth_are_limited),
        cmocka_unit_test(whatever_passes_is_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
