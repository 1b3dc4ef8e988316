#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/vm/drivers/qemu/qmp.h"
#include "tests/unit/unit.h"

/* Connects `qmp` to a monitor that has said `text`, and returns the monitor's end. */
static int open_against(struct qmp *qmp, const char *text, int64_t patience_ms)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_int_equal(write(ends[1], text, strlen(text)), strlen(text));
    *qmp = (struct qmp){.fd = ends[0], .deadline_ms = clock_now_ms() + patience_ms};
    return ends[1];
}

/* Runs a command against such a monitor, which then stays silent or hangs up. */
static int run_against(const char *text, bool hang_up, int64_t patience_ms, struct error *err)
{
    AUTO(qmp_close) struct qmp qmp = QMP_CLOSED;
    AUTO(drop_fd) int peer_fd = open_against(&qmp, text, patience_ms);
    if (hang_up)
        assert_int_equal(shutdown(peer_fd, SHUT_WR), 0);
    return qmp_run(&qmp, "stop", NULL, err);
}

static void test_a_silent_monitor_times_out(void **state)
{
    struct error err;
    assert_fails(run_against("{\"return\": ", false, 50, &err), err, ERROR_DEADLINE, "in time");
}

static void test_the_answer_to_another_command_is_not_taken(void **state)
{
    struct error err;
    const char *stale = "{\"return\": {}, \"id\": \"earlier\"}\n{\"return\": {}}\n[]\n";
    assert_fails(run_against(stale, true, 60000, &err), err, ERROR_UNAVAILABLE, "closed");
}

static void test_garbage_and_endless_lines_are_refused(void **state)
{
    struct error err;
    assert_fails(run_against("\xff\n", false, 60000, &err), err, ERROR_INTERNAL, "not JSON");
    static char endless[80000];
    memset(endless, ' ', sizeof(endless) - 1);
    assert_fails(run_against(endless, false, 60000, &err), err, ERROR_INTERNAL, "over 65536");
}

static void test_an_event_that_overtakes_an_answer_is_not_missed(void **state)
{
    struct error err;
    AUTO(qmp_close) struct qmp qmp = QMP_CLOSED;
    AUTO(drop_fd) int peer_fd = open_against(&qmp, "{\"event\": \"RESUME\"}\n", 60000);
    assert_int_equal(shutdown(peer_fd, SHUT_WR), 0);
    qmp_expect(&qmp, "RESUME");
    assert_fails(qmp_run(&qmp, "query-status", NULL, &err), err, ERROR_UNAVAILABLE, "closed");
    assert_ok(qmp_await(&qmp, &err), err);

    qmp_expect(&qmp, "RESUME");
    assert_fails(qmp_await(&qmp, &err), err, ERROR_UNAVAILABLE, "closed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_silent_monitor_times_out),
        cmocka_unit_test(test_the_answer_to_another_command_is_not_taken),
        cmocka_unit_test(test_garbage_and_endless_lines_are_refused),
        cmocka_unit_test(test_an_event_that_overtakes_an_answer_is_not_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
