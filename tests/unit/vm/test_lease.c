#include "tests/unit/unit.h"

#include "lib/keeper/lease.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "tests/unit/vm/scratch_node.h"

static void assert_ended(void)
{
    struct node_lease lease;
    assert_true(node_lease_read(&lease));
    assert_int_equal(lease.pause_at_ms, 0);
    assert_int_equal(lease.stop_at_ms, 0);
}

static void the_longest_lease_is_kept_until_it_is_removed(void **state)
{
    const struct node_lease given = {1000, clock_since_boot_ms() + NODE_LEASE_MAX_MS};
    struct node_lease kept;
    struct error err;
    assert_ok(node_lease_write(&given, &err), err);
    assert_true(node_lease_read(&kept));
    assert_memory_equal(&kept, &given, sizeof(given));

    assert_ok(node_lease_write(NULL, &err), err);
    assert_false(node_lease_read(&kept));
}

static void a_lease_from_another_boot_has_ended(void **state)
{
    scratch_write("vm/lease", "1 1000 2000 00000000-0000-0000-0000-000000000000\n");
    assert_ended();
}

static void a_damaged_or_impossible_lease_has_ended(void **state)
{
    static const char *const damaged[] = {"", "1 ", "1 1000 2000", "1 1000 2000\n", "2 1 2\n"};
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        scratch_write("vm/lease", damaged[i]);
        assert_ended();
    }
    const struct node_lease impossible[] = {{2000, 1000}, {1000, INT64_MAX}};
    for (size_t i = 0; i < COUNT_OF(impossible); i++) {
        struct error err;
        assert_ok(node_lease_write(&impossible[i], &err), err);
        assert_ended();
    }
}

static void a_lease_covers_only_the_vms_of_the_api(void **state)
{
    assert_true(node_lease_covers("berth0123"));
    assert_false(node_lease_covers("mine"));
    assert_false(node_lease_covers(NODE_SELF_TEST_ID));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        node_test(the_longest_lease_is_kept_until_it_is_removed),
        node_test(a_lease_from_another_boot_has_ended),
        node_test(a_damaged_or_impossible_lease_has_ended),
        cmocka_unit_test(a_lease_covers_only_the_vms_of_the_api),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
