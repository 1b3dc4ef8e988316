#include "tests/unit/unit.h"

#include <errno.h>
#include <stdatomic.h>

#include "lib/sys/clock.h"
#include "lib/sys/thread.h"
#include "services/volume/archive/crew.h"

static const struct cancel never = {0};

static struct crew *start(size_t size)
{
    struct error err;
    struct crew *crew = NULL;
    assert_ok(crew_start(size, &crew, &err), err);
    return crew;
}

static int count_to_1000(void *context, struct codec *codec, const struct cancel *cancel,
                         struct error *err)
{
    return atomic_fetch_add((atomic_int *)context, 1) < 1000;
}

/* The third to arrive fails. The others end only when they are told of that. */
static int fail_third(void *context, struct codec *codec, const struct cancel *cancel,
                      struct error *err)
{
    if (atomic_fetch_add((atomic_int *)context, 1) == 2)
        return error_set(err, ERROR_EXHAUSTED, "the first failure");
    while (!cancel_requested(cancel))
        clock_sleep_ms(1);
    return cancel_check(cancel, err);
}

static void a_failure_stops_the_other_steps_and_is_the_one_reported(void **state)
{
    struct error err;
    atomic_int steps = 0;
    struct crew *crew = start(3);
    assert_fails(crew_run(crew, fail_third, &steps, &never, &err), err, ERROR_EXHAUSTED, "first");
    assert_int_equal(steps, 3);
    crew_stop(crew);
}

/* A job on a thread of its own, which keeps the crew busy until it is cancelled. */
struct endless {
    struct crew *crew;
    pthread_t thread;
    atomic_bool begun;
    atomic_bool cancelled;
    struct error err;
};

static bool is_set(const void *flag)
{
    return *(const atomic_bool *)flag;
}

static int go_on(void *context, struct codec *codec, const struct cancel *cancel, struct error *err)
{
    struct endless *job = context;
    job->begun = true;
    return 1;
}

static void *run_endless(void *context)
{
    struct endless *job = context;
    (void)crew_run(job->crew, go_on, job, &(struct cancel){is_set, &job->cancelled}, &job->err);
    return NULL;
}

static void start_endless(struct endless *job)
{
    struct error err;
    assert_ok(thread_start(run_endless, job, &job->thread, &err), err);
    while (!job->begun)
        clock_sleep_ms(1);
}

static void a_long_job_does_not_hold_up_a_short_one(void **state)
{
    struct error err;
    atomic_int steps = 0;
    struct endless job = {.crew = start(1)};
    start_endless(&job);
    assert_ok(crew_run(job.crew, count_to_1000, &steps, &never, &err), err);
    assert_int_equal(steps, 1001);

    job.cancelled = true;
    pthread_join(job.thread, NULL);
    assert_int_equal(job.err.kind, ERROR_CANCELLED);
    crew_stop(job.crew);
}

static int time_out(void *context, struct codec *codec, const struct cancel *cancel,
                    struct error *err)
{
    return error_errno(err, ETIMEDOUT, "the store");
}

static void a_timeout_also_fails_the_jobs_that_wait(void **state)
{
    struct error err;
    struct endless job = {.crew = start(1)};
    start_endless(&job);
    assert_int_equal(crew_run(job.crew, time_out, NULL, &never, &err), -1);
    pthread_join(job.thread, NULL);
    assert_string_equal(job.err.message, err.message);
    crew_stop(job.crew);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_stops_the_other_steps_and_is_the_one_reported),
        cmocka_unit_test(a_long_job_does_not_hold_up_a_short_one),
        cmocka_unit_test(a_timeout_also_fails_the_jobs_that_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
