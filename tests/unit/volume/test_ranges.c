#include "tests/unit/unit.h"

#include "lib/sys/cleanup.h"
#include "services/volume/pool/ranges.h"

/* A set within 0 to 63 is checked against the bits of a word. */

static struct ranges from_bits(uint64_t bits)
{
    struct ranges set = {0};
    for (uint64_t i = 0; i < 64; i++)
        if (bits >> i & 1)
            ranges_add(&set, i, i + 1);
    return set;
}

static void assert_is(const struct ranges *set, uint64_t expected)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < set->count; i++) {
        assert_true(set->items[i].start < set->items[i].end);
        assert_true(i == 0 || set->items[i - 1].end < set->items[i].start);
        for (uint64_t bit = set->items[i].start; bit < set->items[i].end; bit++)
            bits |= UINT64_C(1) << bit;
    }
    assert_int_equal(bits, expected);
}

static uint64_t random_bits(unsigned *seed)
{
    uint64_t bits = 0;
    int percent = rand_r(seed) % 5 * 25;
    for (int i = 0; i < 64; i++)
        bits = bits << 1 | (rand_r(seed) % 100 < percent);
    return bits;
}

static void operations_agree_with_bit_logic(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        uint64_t left = random_bits(&seed);
        uint64_t right = random_bits(&seed);
        AUTO(ranges_free) struct ranges a = from_bits(left);
        AUTO(ranges_free) struct ranges b = from_bits(right);
        AUTO(ranges_free) struct ranges both = {0};
        AUTO(ranges_free) struct ranges only_a = {0};
        AUTO(ranges_free) struct ranges either = {0};
        ranges_intersect(&a, &b, &both);
        ranges_subtract(&a, &b, &only_a);
        ranges_unite(&a, &b, &either);
        assert_is(&both, left & right);
        assert_is(&only_a, left & ~right);
        assert_is(&either, left | right);
    }
}

static void adding_merges_overlaps_and_ignores_empty_ranges(void **state)
{
    AUTO(ranges_free) struct ranges set = {0};
    ranges_add(&set, 0, 4);
    ranges_add(&set, 1, 2);
    ranges_add(&set, 3, 6);
    ranges_add(&set, 7, 7);
    ranges_add(&set, 8, 9);
    assert_is(&set, 0x13f);
}

static void a_failure_is_passed_on(void **state)
{
    struct error err;
    const struct ranges whole = {0};
    const struct ranges broken = {.failed = true};
    AUTO(ranges_free) struct ranges result = {0};
    ranges_subtract(&whole, &broken, &result);
    assert_fails(ranges_check(&result, &err), err, ERROR_INTERNAL, "out of memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations_agree_with_bit_logic),
        cmocka_unit_test(adding_merges_overlaps_and_ignores_empty_ranges),
        cmocka_unit_test(a_failure_is_passed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
