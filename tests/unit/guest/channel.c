/* The host's end of the channel against the agent's real server, with handlers of the test's. */

#include "tests/unit/unit.h"

#include <glob.h>
#include <sys/socket.h>

#include "berth/v1/guest.pb-c.h"
#include "guest/server/server.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/thread.h"
#include "services/vm/guest/dial.h"
#include "tests/unit/guest/loopback.h"

static int listener;

static int answer(struct call *call, const void *request, struct error *err)
{
    return call_reply_empty(call, err);
}

static int answer_and_stay(struct call *call, const void *request, struct error *err)
{
    return call_reply_empty(call, err) < 0 ? -1 : call_wait(call, err);
}

static int refuse(struct call *call, const void *request, struct error *err)
{
    return error_set(err, ERROR_EXHAUSTED, "the disk is full");
}

static void *linger(void *argument)
{
    (void)pause();
    return NULL;
}

/* Fails if another thread moves along. It then leaves a thread behind, as a watcher does. */
static int move_alone(struct call *call, const void *request, struct error *err)
{
    glob_t moved;
    if (chdir("/proc/sys") < 0 || glob("/proc/self/task/*/cwd/kernel/ostype", 0, NULL, &moved) != 0)
        return error_set(err, ERROR_INTERNAL, "no thread moved");
    size_t count = moved.gl_pathc;
    globfree(&moved);
    if (chdir("/") < 0 || count != 1)
        return error_set(err, ERROR_INTERNAL, "%zu threads moved", count);
    return thread_start(linger, NULL, NULL, err) < 0 ? -1 : call_reply_empty(call, err);
}

static int start_agent(void **state)
{
    static const struct method methods[] = {
        METHOD("GetProcess", answer),
        METHOD("Attach", answer_and_stay),
        METHOD("WriteStdin", refuse),
        METHOD("Signal", move_alone),
        {0},
    };
    static const struct service service = {&berth__v1__process_service__descriptor, methods};
    static const struct service *const services[] = {&service, NULL};
    struct error err;
    listener = loopback_bind();
    return listen(listener, SOMAXCONN) < 0 ? -1 : server_start(listener, services, NULL, &err);
}

static int receive(struct guest_call *call, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    void *reply;
    return guest_call_receive(call, &arena, &reply, err);
}

static int ask(struct guest_channel *channel, const char *method, struct error *err)
{
    AUTO(guest_call_drop)
    struct guest_call *call = loopback_call(channel, method, false, PATIENCE_MS, -1);
    return receive(call, err) < 0 ? -1 : receive(call, err);
}

static void a_new_channel_ends_the_calls_of_the_last(void **state)
{
    AUTO(guest_channel_drop) struct guest_channel *before = loopback_channel(listener);
    AUTO(guest_channel_drop) struct guest_channel *after = loopback_channel(listener);
    struct error err;
    struct guest_call *calls[20];
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        calls[i] = loopback_call(before, "Attach", true, PATIENCE_MS, -1);
        assert_int_equal(receive(calls[i], &err), 1);
    }
    assert_ok(ask(before, "GetProcess", &err), err);
    assert_false(guest_call_answered(calls[0]));

    assert_ok(ask(after, "GetProcess", &err), err);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        assert_fails(receive(calls[i], &err), err, ERROR_UNAVAILABLE, "lost");
        guest_call_drop(&calls[i]);
    }
    assert_fails(ask(before, "GetProcess", &err), err, ERROR_PRECONDITION, "later channel");
    assert_ok(ask(after, "GetProcess", &err), err);
}

static void an_old_agent_names_the_method_that_it_lacks(void **state)
{
    AUTO(guest_channel_drop) struct guest_channel *channel = loopback_channel(listener);
    struct error err;
    assert_fails(ask(channel, "Resize", &err), err, ERROR_UNSUPPORTED, "ProcessService/Resize");
}

static void an_agent_refuses_a_later_version(void **state)
{
    AUTO(guest_channel_drop) struct guest_channel *channel = loopback_channel(listener);
    AUTO(wire_close) struct wire wire = wire_on(-1);
    Berth__V1__CallOpening opening = BERTH__V1__CALL_OPENING__INIT;
    opening.version = WIRE_VERSION + 1;
    struct wire_frame frame;
    struct error err;
    assert_ok(guest_channel_dial(channel, &wire, &err), err);
    assert_ok(wire_send(&wire, WIRE_OPENING, &opening.base, &err), err);
    assert_ok(wire_receive(&wire, KIB, &frame, &err), err);

    AUTO(arena_free) struct arena arena = {0};
    const Berth__V1__CallStatus *status =
        wire_decode(&frame, &berth__v1__call_status__descriptor, KIB, &arena, &err);
    assert_int_equal(frame.type, WIRE_STATUS);
    assert_int_equal(status->code, ERROR_UNSUPPORTED);
}

static void an_early_refusal_reaches_a_host_that_is_still_sending(void **state)
{
    AUTO(guest_channel_drop) struct guest_channel *channel = loopback_channel(listener);
    AUTO(guest_call_drop)
    struct guest_call *call = loopback_call(channel, "WriteStdin", false, PATIENCE_MS, -1);
    static uint8_t data[MIB];
    Berth__V1__WriteStdinRequest request = BERTH__V1__WRITE_STDIN_REQUEST__INIT;
    request.data = (ProtobufCBinaryData){sizeof(data), data};
    struct error err;
    for (int i = 0; i < 32; i++)
        assert_ok(guest_call_send(call, &request.base, &err), err);
    assert_fails(receive(call, &err), err, ERROR_EXHAUSTED, "the disk is full");
}

static void a_call_shares_its_folders_with_no_other_thread(void **state)
{
    AUTO(guest_channel_drop) struct guest_channel *channel = loopback_channel(listener);
    struct error err;
    for (int i = 0; i < 20; i++)
        assert_ok(ask(channel, "Signal", &err), err);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_channel_ends_the_calls_of_the_last),
        cmocka_unit_test(an_old_agent_names_the_method_that_it_lacks),
        cmocka_unit_test(an_agent_refuses_a_later_version),
        cmocka_unit_test(an_early_refusal_reaches_a_host_that_is_still_sending),
        cmocka_unit_test(a_call_shares_its_folders_with_no_other_thread),
    };
    return cmocka_run_group_tests(tests, start_agent, NULL);
}
