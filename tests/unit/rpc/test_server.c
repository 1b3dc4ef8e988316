#include <sys/stat.h>

#include "lib/rpc/catalog.h"
#include "lib/rpc/health.h"
#include "lib/rpc/pool.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/file.h"
#include "lib/sys/thread.h"
#include "standard/health.pb-c.h"
#include "standard/reflection_v1alpha.pb-c.h"
#include "tests/unit/rpc/fixture.h"

#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name
#define ASKS(name) GRPC__REFLECTION__V1ALPHA__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name

static void a_socket_has_one_server_and_a_closed_folder(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    struct rpc_server *second;
    assert_fails(rpc_server_new(fixture->target, NULL, &second, &err), err, ERROR_CONFLICT,
                 "another server");
    assert_ok(fixture_echo(fixture, NULL, &err), err);

    char folder[PATH_MAX];
    struct stat status;
    assert_ok(file_path(folder, &err, "%s/probe", fixture->folder), err);
    assert_int_equal(stat(folder, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);

    struct rpc_channel *channel;
    assert_fails(rpc_server_new("127.0.0.1:0", NULL, &second, &err), err, ERROR_INVALID, "unix://");
    assert_fails(rpc_channel_new("unix://relative", &channel, &err), err, ERROR_INVALID, "unix://");
}

static void the_first_call_after_a_restart_succeeds(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    for (int round = 0; round < 10; round++) {
        assert_ok(fixture_echo(fixture, NULL, &err), err);
        fixture_stop(fixture);
        for (int i = 0; i < 3; i++)
            assert_fails(fixture_echo(fixture, NULL, &err), err, ERROR_UNAVAILABLE,
                         "the probe service");
        fixture_start(fixture);
        rpc_server_set_ready(fixture->server, true);
    }
}

struct crowd {
    struct fixture *fixture;
    atomic_bool done;
    atomic_int successes;
    atomic_int surprises;
};

static void *call_until_done(void *argument)
{
    struct crowd *crowd = argument;
    const Probe__Note note = PROBE__NOTE__INIT;
    while (!crowd->done) {
        struct error err;
        if (rpc_unary(crowd->fixture->stub, "Echo", &note.base, NULL, NULL, NULL, &err) == 0)
            crowd->successes++;
        else if (err.kind != ERROR_UNAVAILABLE && crowd->surprises++ == 0)
            print_error("%s: %s\n", error_kind_name(err.kind), err.message);
    }
    return NULL;
}

/* Callers try again after ERROR_UNAVAILABLE alone, so a restart must show as nothing else. */
static void calls_that_race_a_restart_succeed_or_are_unavailable(void **state)
{
    struct error err;
    struct crowd crowd = {.fixture = *state};
    pthread_t threads[6];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_ok(thread_start(call_until_done, &crowd, &threads[i], &err), err);
    for (int round = 0; round < 30; round++) {
        int goal = crowd.successes + 20;
        assert_eventually(crowd.successes >= goal);
        fixture_stop(crowd.fixture);
        fixture_start(crowd.fixture);
        rpc_server_set_ready(crowd.fixture->server, true);
    }
    crowd.done = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(crowd.surprises, 0);
}

static void *come_back_slowly(void *argument)
{
    struct fixture *fixture = argument;
    clock_sleep_ms(100);
    fixture_start(fixture);
    clock_sleep_ms(100);
    rpc_server_set_ready(fixture->server, true);
    return NULL;
}

static void a_patient_call_waits_for_a_server_to_be_up_and_ready(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    fixture_stop(fixture);
    assert_fails(fixture_echo(fixture, &(struct rpc_options){.connect_wait_ms = 50}, &err), err,
                 ERROR_UNAVAILABLE, "the probe service is down");

    pthread_t thread;
    assert_ok(thread_start(come_back_slowly, fixture, &thread, &err), err);
    int result = fixture_echo(fixture, &(struct rpc_options){.connect_wait_ms = PATIENCE_MS}, &err);
    pthread_join(thread, NULL);
    assert_ok(result, err);
}

static void stopping_cuts_off_calls_at_the_deadline(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    assert_ok(rpc_stream_request(fixture->stub, "Hang", &note.base, NULL, &stream, &err), err);
    assert_eventually(fixture->hanging == 1);

    int64_t deadline = clock_now_ms() + 200;
    rpc_server_free(TAKE(fixture->server), deadline);
    assert_true(clock_now_ms() >= deadline);
    assert_int_equal(fixture->hanging, 0);
    assert_fails(rpc_stream_receive(stream, &reply, &err), err, ERROR_UNAVAILABLE,
                 "the probe service went down during Hang");
}

static void health_follows_readiness(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    const struct rpc_stub health = {fixture->stub.channel, &grpc__health__v1__health__descriptor};
    Grpc__Health__V1__HealthCheckRequest ask = GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
    Grpc__Health__V1__HealthCheckResponse *reply;
    ask.service = "absent.Service";
    assert_fails(rpc_unary(health, "Check", &ask.base, NULL, NULL, NULL, &err), err,
                 ERROR_NOT_FOUND, "absent.Service");
    assert_ok(rpc_health_check(fixture->target, PATIENCE_MS, &err), err);

    ask.service = "probe.Probe";
    AUTO(rpc_stream_drop) struct rpc_stream *watch = NULL;
    assert_ok(rpc_stream_request(health, "Watch", &ask.base, NULL, &watch, &err), err);
    assert_int_equal(rpc_stream_receive(watch, &reply, &err), 1);
    assert_int_equal(reply->status, STATUS(SERVING));

    rpc_server_set_ready(fixture->server, false);
    assert_int_equal(rpc_stream_receive(watch, &reply, &err), 1);
    assert_int_equal(reply->status, STATUS(NOT_SERVING));
    assert_fails(fixture_echo(fixture, NULL, &err), err, ERROR_UNAVAILABLE, "not ready");
    assert_fails(rpc_health_check(fixture->target, PATIENCE_MS, &err), err, ERROR_UNAVAILABLE,
                 "not ready");

    /* A watcher does not hold up a stop. */
    rpc_server_free(TAKE(fixture->server), CLOCK_NEVER);
    assert_fails(rpc_stream_receive(watch, &reply, &err), err, ERROR_UNAVAILABLE, "stopping");
}

static Grpc__Reflection__V1alpha__ServerReflectionResponse *ask(struct rpc_stream *stream, int kind,
                                                                char *name)
{
    struct error err;
    Grpc__Reflection__V1alpha__ServerReflectionRequest question =
        GRPC__REFLECTION__V1ALPHA__SERVER_REFLECTION_REQUEST__INIT;
    question.message_request_case = kind;
    question.file_by_filename = name;
    Grpc__Reflection__V1alpha__ServerReflectionResponse *answer;
    assert_ok(rpc_stream_send(stream, &question.base, &err), err);
    assert_int_equal(rpc_stream_receive(stream, &answer, &err), 1);
    return answer;
}

static void reflection_lists_services_and_gives_files_with_their_imports(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    const struct rpc_stub stub = {fixture->stub.channel,
                                  &grpc__reflection__v1alpha__server_reflection__descriptor};
    AUTO(rpc_stream_drop) struct rpc_stream *stream = NULL;
    assert_ok(rpc_stream_open(stub, "ServerReflectionInfo", NULL, &stream, &err), err);

    const Grpc__Reflection__V1alpha__ListServiceResponse *list =
        ask(stream, ASKS(LIST_SERVICES), "")->list_services_response;
    assert_int_equal(list->n_service, 4);
    assert_string_equal(list->service[3]->name, "probe.Probe");
    assert_int_equal(ask(stream, ASKS(FILE_BY_FILENAME), "no.proto")->error_response->error_code,
                     ERROR_NOT_FOUND);

    const Grpc__Reflection__V1alpha__FileDescriptorResponse *files =
        ask(stream, ASKS(FILE_CONTAINING_SYMBOL), "berth.v1.FileService.ReadFile")
            ->file_descriptor_response;
    const char *expected[] = {"berth/v1/file.proto", "berth/v1/common.proto"};
    assert_int_equal(files->n_file_descriptor_proto, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const Google__Protobuf__FileDescriptorProto *file =
            arena_unpack(&fixture->arena, &google__protobuf__file_descriptor_proto__descriptor,
                         files->file_descriptor_proto[i].data, files->file_descriptor_proto[i].len);
        assert_string_equal(file->name, expected[i]);
    }
}

static void the_catalog_has_comments(void **state)
{
    struct error err;
    AUTO(arena_free) struct arena arena = {0};
    const struct catalog *catalog;
    assert_ok(catalog_load(&arena, &catalog, &err), err);
    assert_non_null(strstr(catalog_symbol(catalog, "berth.v1.Error.code")->comment, "status name"));
    assert_non_null(catalog_symbol(catalog, "berth.v1.Sandbox.State"));
    assert_non_null(catalog_symbol(catalog, "berth.v1.Sandbox.STATE_PAUSED"));
    assert_null(catalog_symbol(catalog, "berth.v1.Absent"));
}

static void wait_for_release(void *released)
{
    while (!*(atomic_bool *)released)
        clock_sleep_ms(1);
}

static void a_full_pool_refuses_until_a_thread_is_free(void **state)
{
    struct error err;
    struct pool *pool;
    atomic_bool released = false;
    assert_ok(pool_new(3, &pool, &err), err);
    for (int i = 0; i < 3; i++)
        assert_ok(pool_run(pool, wait_for_release, &released, &err), err);
    assert_fails(pool_run(pool, wait_for_release, &released, &err), err, ERROR_EXHAUSTED,
                 "3 calls");

    released = true;
    bool accepted = false;
    assert_eventually(accepted || (accepted = !pool_run(pool, wait_for_release, &released, &err)));
    pool_free(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_socket_has_one_server_and_a_closed_folder),
        FIXTURE_TEST(the_first_call_after_a_restart_succeeds),
        FIXTURE_TEST(calls_that_race_a_restart_succeed_or_are_unavailable),
        FIXTURE_TEST(a_patient_call_waits_for_a_server_to_be_up_and_ready),
        FIXTURE_TEST(stopping_cuts_off_calls_at_the_deadline),
        FIXTURE_TEST(health_follows_readiness),
        FIXTURE_TEST(reflection_lists_services_and_gives_files_with_their_imports),
        cmocka_unit_test(the_catalog_has_comments),
        cmocka_unit_test(a_full_pool_refuses_until_a_thread_is_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
