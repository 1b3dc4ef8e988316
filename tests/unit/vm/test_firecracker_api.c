#include <stdbool.h>
#include <sys/socket.h>

#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/vm/drivers/firecracker/api.h"
#include "tests/unit/unit.h"

/* Sends a request to a peer that has said `text`, and then stays silent or hangs up. */
static int send_against(const char *text, bool hang_up, int64_t patience_ms, struct error *err)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    AUTO(fc_api_close) struct fc_api api = {ends[0], clock_now_ms() + patience_ms};
    AUTO(drop_fd) int peer_fd = ends[1];
    assert_int_equal(write(peer_fd, text, strlen(text)), strlen(text));
    if (hang_up)
        assert_int_equal(shutdown(peer_fd, SHUT_WR), 0);
    return fc_api_send(&api, "PUT", "/actions", json_object(), err);
}

static void test_an_empty_answer_is_success(void **state)
{
    struct error err;
    assert_ok(send_against("HTTP/1.1 204 \r\nConnection: keep-alive\r\n\r\n", false, 60000, &err),
              err);
}

static void test_a_refusal_is_quoted(void **state)
{
    struct error err;
    const char *refusal =
        "HTTP/1.1 400 \r\nContent-Length: 26\r\n\r\n{\"fault_message\":\"no KVM\"}";
    assert_fails(send_against(refusal, false, 60000, &err), err, ERROR_INTERNAL,
                 "refused PUT /actions: no KVM");
    assert_fails(send_against("HTTP/1.1 500 \r\nContent-Length: 0\r\n\r\n", false, 60000, &err),
                 err, ERROR_INTERNAL, "no reason");
}

static void test_half_an_answer_times_out_or_is_a_death(void **state)
{
    struct error err;
    const char *half = "HTTP/1.1 200 \r\nContent-Length: 9\r\n\r\n{";
    assert_fails(send_against(half, false, 50, &err), err, ERROR_DEADLINE, "in time");
    assert_fails(send_against(half, true, 60000, &err), err, ERROR_UNAVAILABLE, "closed");
}

static void test_garbage_and_endless_answers_are_refused(void **state)
{
    struct error err;
    assert_fails(send_against("\xff\n", false, 60000, &err), err, ERROR_INTERNAL, "not HTTP");
    static char endless[80000] = "HTTP/1.1 200 \r\nContent-Length: 999999999\r\n\r\n";
    size_t head = strlen(endless);
    memset(endless + head, ' ', sizeof(endless) - head - 1);
    assert_fails(send_against(endless, false, 60000, &err), err, ERROR_INTERNAL, "over 65536");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_empty_answer_is_success),
        cmocka_unit_test(test_a_refusal_is_quoted),
        cmocka_unit_test(test_half_an_answer_times_out_or_is_a_death),
        cmocka_unit_test(test_garbage_and_endless_answers_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
