#include <signal.h>

#include "lib/rpc/health.h"
#include "lib/service/service.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/thread.h"
#include "lib/text/text.h"
#include "tests/unit/rpc/fixture.h"

struct life {
    char folder[PATH_MAX];
    atomic_int starts;
    _Atomic enum error_kind start_failure;
    int closes;
    int cleans;
    int exit_status;
};

static int open_hook(void *context, struct error *err)
{
    return 0;
}

static int start_hook(void *context, struct error *err)
{
    struct life *life = context;
    life->starts++;
    enum error_kind failure = life->start_failure;
    return failure ? error_set(err, failure, "not now") : 0;
}

static void close_hook(void *context)
{
    ((struct life *)context)->closes++;
}

static int clean_hook(void *context, struct error *err)
{
    ((struct life *)context)->cleans++;
    return 0;
}

static int run_with(struct life *life, char *option)
{
    const struct rpc_service *const none[] = {NULL}, *const probes[] = {&probe_service, NULL};
    const struct service service = {.name = "first",
                                    .services = none,
                                    .second_name = "second",
                                    .second_services = probes,
                                    .context = life,
                                    .open = open_hook,
                                    .start = start_hook,
                                    .close = close_hook,
                                    .clean = clean_hook};
    return service_main(&service, option ? 2 : 1, (char *[]){"berth-first", option, NULL});
}

static void *live(void *argument)
{
    struct life *life = argument;
    life->exit_status = run_with(life, NULL);
    return NULL;
}

static int check_health(const struct life *life, const char *name, struct error *err)
{
    char target[PATH_MAX];
    text_format(target, sizeof(target), "unix://%s/run/%s/grpc.sock", life->folder, name);
    return rpc_health_check(target, PATIENCE_MS, err);
}

static int set_up(void **state)
{
    static struct life life;
    life = (struct life){.folder = "/tmp/berth-service-XXXXXX"};
    *state = &life;
    return mkdtemp(life.folder) ? setenv("BERTH_HOME", life.folder, 1) : -1;
}

static int tear_down(void **state)
{
    struct error err;
    return file_remove_tree(((struct life *)*state)->folder, &err);
}

static void a_service_waits_for_its_dependencies_and_stops_on_a_signal(void **state)
{
    struct life *life = *state;
    struct error err;
    life->start_failure = ERROR_UNAVAILABLE;
    pthread_t thread;
    assert_ok(thread_start(live, life, &thread, &err), err);
    assert_eventually(life->starts >= 2);
    assert_fails(check_health(life, "first", &err), err, ERROR_UNAVAILABLE, "not ready");
    assert_fails(check_health(life, "second", &err), err, ERROR_UNAVAILABLE, "not ready");

    life->start_failure = ERROR_NONE;
    assert_eventually(check_health(life, "first", &err) == 0);
    assert_ok(check_health(life, "second", &err), err);
    assert_true(service_sleep_until(clock_now_ms() + 1));
    assert_int_equal(run_with(life, "--check"), 0);
    assert_int_equal(run_with(life, "--clean"), 1);
    assert_int_equal(life->cleans, 0);

    assert_int_equal(raise(SIGTERM), 0);
    assert_false(service_sleep_until(CLOCK_NEVER));
    pthread_join(thread, NULL);
    assert_int_equal(life->exit_status, 0);
    assert_int_equal(life->closes, 1);
    assert_int_equal(run_with(life, "--check"), 1);
    assert_int_equal(run_with(life, "--clean"), 0);
    assert_int_equal(life->cleans, 1);
}

static void a_lasting_failure_or_a_wrong_option_ends_it(void **state)
{
    struct life *life = *state;
    assert_int_equal(run_with(life, "--wrong"), 2);
    assert_int_equal(life->starts, 0);

    life->start_failure = ERROR_INVALID;
    assert_int_equal(run_with(life, NULL), 1);
    assert_int_equal(life->starts, 1);
    assert_int_equal(life->closes, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_service_waits_for_its_dependencies_and_stops_on_a_signal,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_lasting_failure_or_a_wrong_option_ends_it, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
