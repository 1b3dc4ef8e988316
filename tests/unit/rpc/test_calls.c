#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/text/quantity.h"
#include "tests/unit/rpc/fixture.h"

#define CHUNK_SIZE (64 * KIB)

static uint8_t zeros[RPC_MESSAGE_MAX];

static struct rpc_stream *request(struct fixture *fixture, const char *method,
                                  const Probe__Note *note, const struct rpc_options *options)
{
    struct error err;
    struct rpc_stream *stream;
    assert_ok(rpc_stream_request(fixture->stub, method, &note->base, options, &stream, &err), err);
    return stream;
}

static void a_unary_call_carries_messages_and_metadata(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    note.text = "caf\xc3\xa9";
    note.data = (ProtobufCBinaryData){3 * MIB, zeros};
    const struct rpc_metadata *trailers;
    const struct rpc_options options = {
        .metadata = (struct rpc_metadata[]){{"greeting", "hello"}, {0}}, .out_trailers = &trailers};

    assert_ok(rpc_unary(fixture->stub, "Echo", &note.base, &options, &fixture->arena, &reply, &err),
              err);
    assert_string_equal(reply->text, note.text);
    assert_int_equal(reply->data.len, 3 * MIB);
    assert_string_equal(trailers[0].key, "answer");
    assert_string_equal(trailers[0].value, "hello");
    assert_null(trailers[1].key);

    note.code = ERROR_UNAVAILABLE;
    assert_fails(
        rpc_unary(fixture->stub, "Echo", &note.base, &options, &fixture->arena, NULL, &err), err,
        ERROR_UNAVAILABLE, "caf");
    assert_string_equal(err.message, note.text);
    assert_string_equal(trailers[0].value, "hello");
}

static void bad_calls_are_refused_with_the_cause(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT;
    note.text = "\xff";
    assert_fails(rpc_unary(fixture->stub, "Echo", &note.base, NULL, NULL, NULL, &err), err,
                 ERROR_INVALID, "text must be UTF-8");
    note.text = "";
    note.data = (ProtobufCBinaryData){RPC_MESSAGE_MAX, zeros};
    assert_fails(rpc_unary(fixture->stub, "Echo", &note.base, NULL, NULL, NULL, &err), err,
                 ERROR_EXHAUSTED, "larger than max");

    struct rpc_options options = {.metadata = (struct rpc_metadata[]){{"greeting", "a\nb"}, {0}}};
    assert_fails(fixture_echo(fixture, &options, &err), err, ERROR_INVALID, "printable ASCII");
    options.metadata = (struct rpc_metadata[]){{"forbid", "yes"}, {0}};
    assert_fails(fixture_echo(fixture, &options, &err), err, ERROR_DENIED, "Echo is forbidden");

    ProtobufCServiceDescriptor stranger = probe__probe__descriptor;
    stranger.name = "probe.Prob";
    fixture->stub.service = &stranger;
    assert_fails(fixture_echo(fixture, NULL, &err), err, ERROR_UNSUPPORTED, "/probe.Prob/Echo");
}

static void fault_points_surround_a_handler(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    const char *names[] = {"Probe.Echo.before", "Probe.Echo.after"};
    setenv("BERTH_FAULT_DIR", fixture->folder, 1);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char path[PATH_MAX];
        assert_ok(file_path(path, &err, "%s/%s", fixture->folder, names[i]), err);
        assert_ok(file_replace(path, "fail", 4, 0600, false, &err), err);
        assert_fails(fixture_echo(fixture, NULL, &err), err, ERROR_INTERNAL, names[i]);
        assert_ok(fixture_echo(fixture, NULL, &err), err);
    }
    unsetenv("BERTH_FAULT_DIR");
}

static void a_deadline_reaches_a_child_call(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    int64_t start = clock_now_ms();
    AUTO(rpc_stream_drop)
    struct rpc_stream *stream =
        request(fixture, "Relay", &note, &(struct rpc_options){.timeout_ms = 2000});

    assert_fails(rpc_stream_receive(stream, &reply, &err), err, ERROR_DEADLINE, "in time");
    assert_eventually(fixture->cancellations == 1);
    assert_in_range(fixture->deadline_ms, start + 1900, start + PATIENCE_MS);
}

static void a_late_server_is_named(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    const Probe__Note note = PROBE__NOTE__INIT;
    for (int i = 0; i < 20; i++)
        assert_fails(rpc_unary(fixture->stub, "Hang", &note.base,
                               &(struct rpc_options){.timeout_ms = 10}, NULL, NULL, &err),
                     err, ERROR_DEADLINE, "the probe service");
}

static void cancelling_reaches_a_child_call(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    AUTO(rpc_stream_drop) struct rpc_stream *stream = request(fixture, "Relay", &note, NULL);
    assert_eventually(fixture->hanging == 1);
    assert_int_equal(fixture->deadline_ms, CLOCK_NEVER);
    assert_false(rpc_stream_wait(stream, clock_now_ms() + 20));

    rpc_stream_cancel(stream);
    assert_fails(rpc_stream_receive(stream, &reply, &err), err, ERROR_CANCELLED, "Relay");
    assert_eventually(fixture->cancellations == 1);
}

static void replies_sent_before_an_error_arrive(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    note.count = 5;
    note.code = ERROR_DATA_LOSS;
    note.text = "torn";
    AUTO(rpc_stream_drop) struct rpc_stream *stream = request(fixture, "Repeat", &note, NULL);
    assert_eventually(fixture->sent == 5);
    assert_ok(fixture_echo(fixture, NULL, &err), err);

    for (int i = 0; i < 5; i++)
        assert_int_equal(rpc_stream_receive(stream, &reply, &err), 1);
    assert_fails(rpc_stream_receive(stream, &reply, &err), err, ERROR_DATA_LOSS, "torn");
    assert_fails(rpc_stream_receive(stream, &reply, &err), err, ERROR_DATA_LOSS, "torn");
}

static void a_slow_reader_holds_back_only_its_own_sender(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    note.count = GIB / CHUNK_SIZE;
    note.data = (ProtobufCBinaryData){CHUNK_SIZE, zeros};
    struct rpc_stream *stream = request(fixture, "Repeat", &note, NULL);

    /* A fast start must not earn the stream a wider window. */
    for (int taken = 1; taken <= 2000; taken++) {
        assert_int_equal(rpc_stream_receive(stream, &reply, &err), 1);
        if (taken % 500 != 0)
            continue;
        clock_sleep_ms(100);
        assert_ok(fixture_echo(fixture, NULL, &err), err);
        assert_true(fixture->sent - taken <= (int)(2 * MIB / CHUNK_SIZE));
    }
    rpc_stream_drop(&stream);
    assert_eventually(fixture->cancellations == 1);
}

static void a_cancelled_upload_is_never_a_clean_end(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    const Probe__Note note = PROBE__NOTE__INIT;
    for (int round = 1; round <= 200; round++) {
        struct rpc_stream *stream;
        assert_ok(rpc_stream_open(fixture->stub, "Count", NULL, &stream, &err), err);
        assert_ok(rpc_stream_send(stream, &note.base, &err), err);
        assert_eventually(fixture->received >= round);
        rpc_stream_drop(&stream);
    }
    assert_eventually(fixture->cancellations + fixture->clean_ends == 200);
    assert_int_equal(fixture->clean_ends, 0);
}

static void an_upload_ends_cleanly_or_with_the_servers_reason(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    note.data = (ProtobufCBinaryData){CHUNK_SIZE, zeros};
    AUTO(rpc_stream_drop) struct rpc_stream *good = NULL;
    AUTO(rpc_stream_drop) struct rpc_stream *refused = NULL;
    assert_ok(rpc_stream_open(fixture->stub, "Count", NULL, &good, &err), err);
    for (int i = 0; i < 100; i++)
        assert_ok(rpc_stream_send(good, &note.base, &err), err);
    rpc_stream_close_send(good);
    assert_int_equal(rpc_stream_receive(good, &reply, &err), 1);
    assert_int_equal(reply->count, 100);
    assert_int_equal(rpc_stream_receive(good, &reply, &err), 0);

    note.code = ERROR_EXHAUSTED;
    note.text = "disk full";
    assert_ok(rpc_stream_open(fixture->stub, "Count", NULL, &refused, &err), err);
    int sent = 0;
    while (sent < 1000 && rpc_stream_send(refused, &note.base, &err) == 0)
        sent++;
    assert_true(sent < 1000);
    assert_fails(rpc_stream_receive(refused, &reply, &err), err, ERROR_EXHAUSTED, "disk full");
}

static void a_stream_goes_both_ways(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    assert_ok(rpc_stream_open(fixture->stub, "Mirror", NULL, &stream, &err), err);
    for (note.count = 0; note.count < 10; note.count++) {
        assert_false(rpc_stream_wait(stream, 0));
        assert_ok(rpc_stream_send(stream, &note.base, &err), err);
        assert_true(rpc_stream_wait(stream, clock_now_ms() + PATIENCE_MS));
        assert_int_equal(rpc_stream_receive(stream, &reply, &err), 1);
        assert_int_equal(reply->count, note.count);
    }
    rpc_stream_close_send(stream);
    assert_int_equal(rpc_stream_receive(stream, &reply, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_unary_call_carries_messages_and_metadata),
        FIXTURE_TEST(bad_calls_are_refused_with_the_cause),
        FIXTURE_TEST(fault_points_surround_a_handler),
        FIXTURE_TEST(a_deadline_reaches_a_child_call),
        FIXTURE_TEST(a_late_server_is_named),
        FIXTURE_TEST(cancelling_reaches_a_child_call),
        FIXTURE_TEST(replies_sent_before_an_error_arrive),
        FIXTURE_TEST(a_slow_reader_holds_back_only_its_own_sender),
        FIXTURE_TEST(a_cancelled_upload_is_never_a_clean_end),
        FIXTURE_TEST(an_upload_ends_cleanly_or_with_the_servers_reason),
        FIXTURE_TEST(a_stream_goes_both_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
