#include "berth/v1/common.pb-c.h"
#include "lib/record/record.h"
#include "lib/sys/cleanup.h"
#include "tests/unit/scratch.h"

static struct error err;

/* Returns the record's CPUs, or -1. */
static int load(const char *id)
{
    AUTO(arena_free) struct arena arena = {0};
    const Berth__V1__Shape *shape =
        record_load(".", id, &berth__v1__shape__descriptor, &arena, &err);
    return shape ? (int)shape->cpus : -1;
}

static int save(const char *id, uint32_t cpus)
{
    Berth__V1__Shape shape = BERTH__V1__SHAPE__INIT;
    shape.cpus = cpus;
    return record_save(".", id, &shape.base, &err);
}

static void a_record_is_saved_replaced_and_removed(void **state)
{
    assert_ok(save("one", 0), err);
    assert_int_equal(load("one"), 0);
    assert_ok(save("one", 4), err);
    assert_int_equal(load("one"), 4);
    assert_ok(record_remove(".", "one", &err), err);
    assert_ok(record_remove(".", "one", &err), err);
    assert_fails(load("one"), err, ERROR_NOT_FOUND, "one");
}

static void the_stored_format_stays_readable(void **state)
{
    scratch_write("one", "berth-record 1\n\x08\x02");
    assert_int_equal(load("one"), 2);
}

static void damage_is_data_loss(void **state)
{
    static const char *const contents[] = {"", "berth-rec", "berth-record 2\n",
                                           "berth-record 1\n\x08"};
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        scratch_write("one", contents[i]);
        assert_fails(load("one"), err, ERROR_DATA_LOSS, "damaged");
    }
}

static void only_ids_are_records(void **state)
{
    assert_fails(save("../out", 1), err, ERROR_INVALID, "id");
    assert_fails(record_remove(".", "", &err), err, ERROR_INVALID, "id");
    assert_ok(save("one", 1), err);
    scratch_write("one.partial", "");

    AUTO(arena_free) struct arena arena = {0};
    char **ids;
    size_t count;
    assert_ok(record_list(".", &arena, &ids, &count, &err), err);
    assert_int_equal(count, 1);
    assert_string_equal(ids[0], "one");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_record_is_saved_replaced_and_removed),
        scratch_test(the_stored_format_stays_readable),
        scratch_test(damage_is_data_loss),
        scratch_test(only_ids_are_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
