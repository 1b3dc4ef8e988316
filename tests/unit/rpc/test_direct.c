#include <unistd.h>

#include "lib/sys/thread.h"
#include "lib/text/text.h"
#include "tests/unit/rpc/fixture.h"

static const struct rpc_options direct = {.direct = true};

/* So that a call which succeeds cannot have used it. */
static void remove_socket(const struct fixture *fixture)
{
    assert_int_equal(unlink(text_after(fixture->target, "unix://")), 0);
}

static void it_carries_messages_and_metadata_without_the_socket(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    remove_socket(fixture);
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    note.text = "hello";
    const struct rpc_metadata *trailers;
    const struct rpc_options options = {
        .metadata = (struct rpc_metadata[]){{"greeting", "hi"}, {0}},
        .out_trailers = &trailers,
        .direct = true,
    };
    assert_ok(rpc_unary(fixture->stub, "Echo", &note.base, &options, &fixture->arena, &reply, &err),
              err);
    assert_string_equal(reply->text, "hello");
    assert_string_equal(trailers[0].value, "hi");

    note.code = ERROR_CONFLICT;
    assert_fails(
        rpc_unary(fixture->stub, "Echo", &note.base, &options, &fixture->arena, NULL, &err), err,
        ERROR_CONFLICT, "hello");
    assert_string_equal(trailers[0].value, "hi");
}

static void it_is_checked_as_any_other(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    remove_socket(fixture);
    Probe__Note note = PROBE__NOTE__INIT;
    assert_fails(rpc_unary(fixture->stub, "Mirror", &note.base, &direct, NULL, NULL, &err), err,
                 ERROR_INTERNAL, "not a unary call");
    note.text = "\xff";
    assert_fails(rpc_unary(fixture->stub, "Echo", &note.base, &direct, NULL, NULL, &err), err,
                 ERROR_INVALID, "text must be UTF-8");

    struct rpc_options options = direct;
    options.metadata = (struct rpc_metadata[]){{"greeting", "a\nb"}, {0}};
    assert_fails(fixture_echo(fixture, &options, &err), err, ERROR_INVALID, "printable ASCII");
    options.metadata = (struct rpc_metadata[]){{"forbid", "yes"}, {0}};
    assert_fails(fixture_echo(fixture, &options, &err), err, ERROR_DENIED, "Echo is forbidden");
    rpc_server_set_ready(fixture->server, false);
    assert_fails(fixture_echo(fixture, &direct, &err), err, ERROR_UNAVAILABLE, "not ready");
}

static void *stop_once_it_hangs(void *argument)
{
    struct fixture *fixture = argument;
    for (int i = 0; i < PATIENCE_MS && fixture->hanging == 0; i++)
        clock_sleep_ms(1);
    fixture_stop(fixture);
    return NULL;
}

static void a_stopping_server_cancels_it_and_takes_no_more(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    pthread_t stopper;
    assert_ok(thread_start(stop_once_it_hangs, fixture, &stopper, &err), err);
    const Probe__Note note = PROBE__NOTE__INIT;
    assert_ok(rpc_unary(fixture->stub, "Hang", &note.base, &direct, NULL, NULL, &err), err);
    pthread_join(stopper, NULL);
    assert_int_equal(fixture->cancellations, 1);
    assert_fails(fixture_echo(fixture, &direct, &err), err, ERROR_UNAVAILABLE, "is down");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(it_carries_messages_and_metadata_without_the_socket),
        FIXTURE_TEST(it_is_checked_as_any_other),
        FIXTURE_TEST(a_stopping_server_cancels_it_and_takes_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
