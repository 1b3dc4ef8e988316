#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/rpc/dialogue.h"
#include "lib/rpc/frame.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/unix.h"
#include "lib/text/text.h"
#include "tests/unit/rpc/fixture.h"

static const char *socket_path(const struct fixture *fixture, const char *suffix)
{
    static char path[PATH_MAX];
    text_format(path, sizeof(path), "%s%s", text_after(fixture->target, "unix://"), suffix);
    return path;
}

/* Each leaves one of the two sockets, so that a call which succeeds must have used it. */
static int leave_shortcut(void **state)
{
    return fixture_set_up(state) ?: unlink(socket_path(*state, ""));
}

static int leave_grpc(void **state)
{
    return fixture_set_up(state) ?: unlink(socket_path(*state, FRAME_SOCKET_SUFFIX));
}

static struct rpc_dialogue *open_on(struct fixture *fixture, const char *method, int64_t timeout_ms)
{
    struct error err;
    struct rpc_dialogue *dialogue;
    assert_ok(rpc_dialogue_open(fixture->stub, method, timeout_ms, &dialogue, &err), err);
    return dialogue;
}

static int say(struct rpc_dialogue *dialogue, const char *text, struct error *err)
{
    Probe__Note note = PROBE__NOTE__INIT, *reply;
    note.text = (char *)text;
    return rpc_dialogue_ask(dialogue, &note.base, &reply, err);
}

static void messages_of_every_size_come_back(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    AUTO(rpc_dialogue_end) struct rpc_dialogue *dialogue = open_on(fixture, "Mirror", PATIENCE_MS);
    const size_t sizes[] = {0, 1, 16373, 16374, 5, RPC_MESSAGE_MAX - 8, 300};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        Probe__Note note = PROBE__NOTE__INIT, *reply;
        note.data = (ProtobufCBinaryData){sizes[i], arena_alloc(&fixture->arena, sizes[i], 1)};
        for (size_t at = 0; at < sizes[i]; at += 61)
            note.data.data[at] = (uint8_t)(at + i);
        assert_ok(rpc_dialogue_ask(dialogue, &note.base, &reply, &err), err);
        assert_int_equal(reply->data.len, sizes[i]);
        assert_true(sizes[i] == 0 || memcmp(reply->data.data, note.data.data, sizes[i]) == 0);
    }
}

static void a_request_is_checked_and_a_failure_keeps_its_words(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    AUTO(rpc_dialogue_end) struct rpc_dialogue *first = open_on(fixture, "Mirror", PATIENCE_MS);
    assert_fails(say(first, "\xff", &err), err, ERROR_INVALID, "text must be UTF-8");

    rpc_server_set_ready(fixture->server, false);
    AUTO(rpc_dialogue_end) struct rpc_dialogue *second = open_on(fixture, "Mirror", PATIENCE_MS);
    assert_fails(say(second, "", &err), err, ERROR_UNAVAILABLE, "not ready");
}

static void a_server_that_does_not_answer_is_given_up(void **state)
{
    struct error err;
    AUTO(rpc_dialogue_end) struct rpc_dialogue *dialogue = open_on(*state, "Count", 500);
    assert_fails(say(dialogue, "", &err), err, ERROR_DEADLINE, "did not finish Count in time");
}

static void a_server_stops_without_waiting_for_a_quiet_client(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    AUTO(rpc_dialogue_end) struct rpc_dialogue *dialogue = open_on(fixture, "Mirror", PATIENCE_MS);
    assert_ok(say(dialogue, "", &err), err);
    fixture_stop(fixture);
    assert_fails(say(dialogue, "", &err), err, ERROR_UNAVAILABLE, "");
    struct rpc_dialogue *late = NULL;
    assert_fails(rpc_dialogue_open(fixture->stub, "Mirror", PATIENCE_MS, &late, &err), err,
                 ERROR_UNAVAILABLE, "is down");
}

static void the_shortcut_is_guarded_as_the_other_socket_is(void **state)
{
    struct stat own, shortcut;
    assert_int_equal(stat(socket_path(*state, ""), &own), 0);
    assert_int_equal(stat(socket_path(*state, FRAME_SOCKET_SUFFIX), &shortcut), 0);
    assert_int_equal(shortcut.st_mode, own.st_mode);
}

static void the_shortcut_refuses_what_it_does_not_carry(void **state)
{
    const struct {
        const char *opening;
        uint32_t header[2]; /* of the frame that follows */
        enum error_kind refusal;
    } cases[] = {
        {NULL, {FRAME_MESSAGE, 0}, ERROR_INVALID},
        {NULL, {FRAME_OPENING, RPC_MESSAGE_MAX + 1}, ERROR_EXHAUSTED},
        {NULL, {FRAME_OPENING, 0}, ERROR_UNSUPPORTED},
        {"/probe.Probe/Echo", {FRAME_MESSAGE, 0}, ERROR_UNSUPPORTED},
        {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
         {FRAME_MESSAGE, 0},
         ERROR_UNSUPPORTED},
        {"/probe.Probe/Mirror", {FRAME_OPENING, 0}, ERROR_INVALID},
        {"/probe.Probe/Mirror", {FRAME_MESSAGE, UINT32_MAX}, ERROR_EXHAUSTED},
        {"/probe.Probe/Mirror", {FRAME_MESSAGE, 1}, ERROR_CANCELLED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
        AUTO(frames_close)
        struct frames frames = {
            .fd = unix_connect(socket_path(*state, FRAME_SOCKET_SUFFIX), SOCK_STREAM, &err),
            .stop_fd = -1};
        if (cases[i].opening)
            assert_ok(frame_send_text(&frames, FRAME_OPENING, cases[i].opening, deadline_ms, &err),
                      err);
        /* It may have refused already. */
        (void)send(frames.fd, cases[i].header, sizeof(cases[i].header), MSG_NOSIGNAL);
        (void)shutdown(frames.fd, SHUT_WR);
        struct frame status;
        assert_int_equal(frame_receive(&frames, deadline_ms, &status, &err), 1);
        assert_int_equal(status.kind, cases[i].refusal);
    }
}

// clang-format off
#define BOTH_WAYS(test) \
    {#test " by the shortcut", test, leave_shortcut, fixture_tear_down, NULL}, \
    {#test " by gRPC", test, leave_grpc, fixture_tear_down, NULL}
// clang-format on

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(messages_of_every_size_come_back),
        BOTH_WAYS(a_request_is_checked_and_a_failure_keeps_its_words),
        BOTH_WAYS(a_server_that_does_not_answer_is_given_up),
        BOTH_WAYS(a_server_stops_without_waiting_for_a_quiet_client),
        FIXTURE_TEST(the_shortcut_is_guarded_as_the_other_socket_is),
        FIXTURE_TEST(the_shortcut_refuses_what_it_does_not_carry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
