#include "lib/sys/cleanup.h"
#include "lib/sys/thread.h"
#include "lib/trace/trace.h"
#include "tests/unit/unit.h"

#define ID "4bf92f3577b34da6a3ce929d0e0e4736"
#define PARENT "00f067aa0ba902b7"

static void a_callers_trace_is_joined(void **state)
{
    char id[TRACE_ID_SIZE];
    assert_false(trace_id(id));
    trace_begin("00-" ID "-" PARENT "-01");
    assert_true(trace_id(id) && trace_is_sampled());
    assert_string_equal(id, ID);

    trace_begin("cc-" ID "-" PARENT "-02-more");
    assert_string_equal(trace_parent(), "00-" ID "-" PARENT "-02");
    assert_false(trace_is_sampled());
    trace_end();
    assert_null(trace_parent());
}

static void a_malformed_one_gives_way_to_a_new_one(void **state)
{
    static const char *const headers[] = {
        NULL,
        "",
        "00-" ID,
        "00-" ID "-" PARENT "-1",
        "00-" ID "-" PARENT "-01-more",
        "00-" ID "-" PARENT "-01, 00-" ID "-" PARENT "-01",
        "ff-" ID "-" PARENT "-01",
        "00-" ID "-0000000000000000-01",
        "00-00000000000000000000000000000000-" PARENT "-01",
        "00-4BF92F3577B34DA6A3CE929D0E0E4736-" PARENT "-01",
        "00-\"bf92f3577b34da6a3ce929d0e0e4736-" PARENT "-01",
    };
    char id[TRACE_ID_SIZE], last[TRACE_ID_SIZE] = ID;
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        trace_begin(headers[i]);
        assert_true(trace_id(id));
        assert_false(trace_is_sampled());
        assert_int_equal(strspn(id, "0123456789abcdef"), 32);
        assert_string_not_equal(id, ID);
        assert_string_not_equal(id, last);
        memcpy(last, id, sizeof(last));
    }
    trace_end();
}

static void *note_id(void *out)
{
    return trace_id(out) ? out : NULL;
}

static void a_new_thread_works_for_the_same_trace(void **state)
{
    struct error err;
    char ours[TRACE_ID_SIZE], theirs[TRACE_ID_SIZE] = "";
    pthread_t thread;
    trace_begin(NULL);
    assert_ok(thread_start(note_id, theirs, &thread, &err), err);
    pthread_join(thread, NULL);
    assert_true(trace_id(ours));
    assert_string_equal(ours, theirs);
    trace_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_callers_trace_is_joined),
        cmocka_unit_test(a_malformed_one_gives_way_to_a_new_one),
        cmocka_unit_test(a_new_thread_works_for_the_same_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
