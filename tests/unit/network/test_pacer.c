#include "services/network/gateway/pacer.h"
#include "tests/unit/unit.h"

#define COMMIT_US INT64_C(1000)

struct traffic {
    struct pacer pacer;
    int64_t now_us;
    uint64_t asked, answered;
};

static void ask(struct traffic *traffic, int count)
{
    while (count-- > 0)
        pacer_note_call(&traffic->pacer, ++traffic->asked, traffic->now_us);
}

static void answer(struct traffic *traffic, int count, int64_t after_us)
{
    traffic->now_us += after_us;
    while (count-- > 0)
        pacer_note_answer(&traffic->pacer, ++traffic->answered, traffic->now_us);
}

static int64_t wait_us(struct traffic *traffic)
{
    return pacer_wait_us(&traffic->pacer, traffic->now_us);
}

/* Heavy, with 16 calls just sent. */
static struct traffic heavy_traffic(void)
{
    struct traffic traffic = {.now_us = 5000000};
    for (int i = 0; i < PACER_HEAVY_CALLS; i++) {
        ask(&traffic, 1);
        assert_int_equal(wait_us(&traffic), 0);
        answer(&traffic, 1, 10);
    }
    ask(&traffic, 16);
    assert_int_equal(wait_us(&traffic), 0);
    return traffic;
}

static void light_traffic_is_never_held(void **state)
{
    struct traffic traffic = heavy_traffic();
    answer(&traffic, 16, 2 * PACER_WINDOW_US);
    for (int round = 0; round < 50; round++) {
        for (int i = 0; i < 8; i++) {
            ask(&traffic, 1);
            assert_int_equal(wait_us(&traffic), 0);
        }
        answer(&traffic, 8, PACER_WINDOW_US / 10);
    }
}

static void two_groups_become_one(void **state)
{
    struct traffic traffic = heavy_traffic();
    ask(&traffic, 16);
    assert_true(wait_us(&traffic) > 0);
    answer(&traffic, 16, COMMIT_US);
    ask(&traffic, 15);
    assert_int_equal(wait_us(&traffic), 2 * COMMIT_US);
    ask(&traffic, 1);
    assert_int_equal(wait_us(&traffic), 0);
}

static void calls_that_do_not_come_are_awaited_once_and_briefly(void **state)
{
    struct traffic traffic = heavy_traffic();
    answer(&traffic, 16, 20 * COMMIT_US);
    ask(&traffic, 1);
    assert_int_equal(wait_us(&traffic), PACER_PATIENCE_MAX_US);
    traffic.now_us += PACER_PATIENCE_MAX_US;
    assert_int_equal(wait_us(&traffic), 0);
    answer(&traffic, 1, COMMIT_US);
    ask(&traffic, 1);
    assert_int_equal(wait_us(&traffic), 0);
}

static void an_answer_that_is_lost_holds_nothing_for_long(void **state)
{
    struct traffic traffic = heavy_traffic();
    ask(&traffic, 1);
    assert_int_equal(wait_us(&traffic), PACER_WINDOW_US);
    traffic.now_us += PACER_WINDOW_US;
    assert_int_equal(wait_us(&traffic), 0);
}

static void a_large_batch_goes_at_once(void **state)
{
    struct traffic traffic = heavy_traffic();
    ask(&traffic, PACER_HELD_MAX - 1);
    assert_true(wait_us(&traffic) > 0);
    ask(&traffic, 1);
    assert_int_equal(wait_us(&traffic), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(light_traffic_is_never_held),
        cmocka_unit_test(two_groups_become_one),
        cmocka_unit_test(calls_that_do_not_come_are_awaited_once_and_briefly),
        cmocka_unit_test(an_answer_that_is_lost_holds_nothing_for_long),
        cmocka_unit_test(a_large_batch_goes_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
