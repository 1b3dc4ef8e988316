/* When a response lets go of what its mask holds back. The clock is the tests' own. */

#include "tests/unit/unit.h"

#include <unistd.h>

#include "lib/sys/clock.h"
#include "services/network/gateway/http/message.h"

static struct arena arena;
static struct loop loop;
static struct task server;
static struct message response;

static void idle(struct task *task)
{
}

static void begin(const char *type, int64_t length)
{
    struct error err;
    assert_ok(loop_open(&loop, &err), err);
    task_start(&server, &loop, idle);
    response = (struct message){
        .arena = &arena, .producer = &server, .head = {.status = 200, .length = length}};
    assert_true(mask_add(&response.mask, &arena, "secret", 6));
    assert_ok(fields_add_text(&response.head.fields, &arena, "Content-Type", type, &err), err);
    assert_ok(message_publish(&response, &err), err);
}

static void finish(void)
{
    message_discard(&response);
    task_stop(&server);
    assert_true(list_is_empty(&loop.tasks));
    close(loop.epoll_fd);
    arena_free(&arena);
}

static void send_bytes(const char *data, size_t size)
{
    struct error err;
    assert_ok(message_append(&response, data, size, &err), err);
}

/* Every deadline that is set passes. */
static void pause_for_long(void)
{
    LIST_EACH (link, &loop.tasks) {
        struct task *task = CONTAINER_OF(link, struct task, in_tasks);
        if (task->deadline_ms != CLOCK_NEVER)
            task_set_timeout(task, 0);
    }
    task_wake(&server);
    struct error err;
    assert_true(loop_turn(&loop, &err) > 0);
}

static size_t take(void)
{
    size_t size;
    message_peek(&response, &size);
    message_take(&response, size);
    return size;
}

static void a_pause_counts_only_once_the_guest_has_caught_up(void **state)
{
    begin("text/plain", HEAD_NO_LENGTH);
    send_bytes("a", 1);
    send_bytes("\nsec", 4);
    pause_for_long();
    assert_int_equal(take(), 2);
    assert_int_equal(take(), 0);
    pause_for_long();
    assert_int_equal(take(), 3);
    finish();
}

static void a_pause_releases_nothing_when_more_is_promised(void **state)
{
    begin("text/plain", 100);
    send_bytes("sec", 3);
    pause_for_long();
    assert_int_equal(take(), 0);
    finish();

    begin("application/grpc", HEAD_NO_LENGTH);
    send_bytes("\0\0\0\0\6sec", 8);
    assert_int_equal(take(), 5);
    pause_for_long();
    assert_int_equal(take(), 0);
    finish();
}

static void a_server_that_has_left_is_not_pausing(void **state)
{
    begin("text/plain", HEAD_NO_LENGTH);
    send_bytes("sec", 3);
    response.producer = NULL;
    pause_for_long();
    assert_int_equal(take(), 0);
    finish();
}

static size_t released_of_an_envelope(const char *type)
{
    begin(type, HEAD_NO_LENGTH);
    send_bytes("\0\0\0\0\1s", 6);
    size_t size = take();
    finish();
    return size;
}

static void the_type_says_whether_there_are_envelopes(void **state)
{
    assert_int_equal(released_of_an_envelope("application/grpc"), 6);
    assert_int_equal(released_of_an_envelope("Application/gRPC+proto"), 6);
    assert_int_equal(released_of_an_envelope("application/grpc-web; a=b"), 6);
    assert_int_equal(released_of_an_envelope("application/connect+json"), 6);
    assert_int_equal(released_of_an_envelope("application/grpc-web-text"), 5);
    assert_int_equal(released_of_an_envelope("application/json"), 5);

    begin("application/grpc", 100);
    send_bytes("\0\0\0\0\1s", 6);
    assert_int_equal(take(), 5);
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_counts_only_once_the_guest_has_caught_up),
        cmocka_unit_test(a_pause_releases_nothing_when_more_is_promised),
        cmocka_unit_test(a_server_that_has_left_is_not_pausing),
        cmocka_unit_test(the_type_says_whether_there_are_envelopes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
