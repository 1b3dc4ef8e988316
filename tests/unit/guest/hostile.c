/* The host's end of the channel, against an agent that sends garbage, lies or stalls. */

#include "tests/unit/unit.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include "berth/v1/guest.pb-c.h"
#include "berth/v1/process.pb-c.h"
#include "lib/guestwire/wire.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "services/vm/guest/control.h"
#include "services/vm/guest/dial.h"
#include "tests/unit/guest/loopback.h"

#define BYTES(literal) (literal), sizeof(literal) - 1
#define EMPTY_REPLY "\2\0\0\0"
#define SUCCESS "\4\0\0\0"

struct rig {
    int listener;
    struct guest_channel *channel;
    struct arena arena;
};

static struct rig rig_open(void)
{
    int listener = loopback_bind();
    assert_return_code(listen(listener, 16), 0);
    return (struct rig){.listener = listener, .channel = loopback_channel(listener)};
}

static void rig_close(struct rig *rig)
{
    drop_fd(&rig->listener);
    guest_channel_drop(&rig->channel);
    arena_free(&rig->arena);
}

/* Makes a unary call that the agent answers with these bytes, and then no more. */
static int answer_with(struct rig *rig, const char *method, const void *bytes, size_t size,
                       void *out_reply, struct error *err)
{
    AUTO(guest_call_drop)
    struct guest_call *call = loopback_call(rig->channel, method, false, PATIENCE_MS, -1);
    AUTO(drop_fd) int agent = accept4(rig->listener, NULL, NULL, SOCK_CLOEXEC);
    assert_int_equal(write(agent, bytes, size), size);
    assert_return_code(shutdown(agent, SHUT_WR), 0);
    return guest_call_finish(call, &rig->arena, out_reply, err);
}

static const struct {
    const char *bytes;
    size_t size;
    enum error_kind kind;
    const char *text;
} bad_answers[] = {
    {BYTES("HTTP/1.1 200 OK\r\n"), ERROR_INTERNAL, "unknown type"},
    {BYTES("\2\xff\xff\xff"), ERROR_INTERNAL, "over the limit"},
    {BYTES("\2\0\0\2\xff\xff"), ERROR_INTERNAL, "not a valid Process"},
    {BYTES("\4\0\0\2\xff\xff"), ERROR_INTERNAL, "not a valid CallStatus"},
    {BYTES("\1\0\0\0"), ERROR_INTERNAL, "out of place"},
    {BYTES(EMPTY_REPLY EMPTY_REPLY SUCCESS), ERROR_INTERNAL, "out of place"},
    {BYTES(SUCCESS), ERROR_INTERNAL, "no reply"},
    {BYTES(""), ERROR_UNAVAILABLE, "lost"},
    {BYTES("\2\0\0\7\x08"), ERROR_UNAVAILABLE, "lost"},
    {BYTES(EMPTY_REPLY), ERROR_UNAVAILABLE, "lost"},
    {BYTES("\2\0\0\2\x20\x63" SUCCESS), ERROR_INTERNAL, "state"},
    {BYTES("\2\0\0\3\x1a\1\xff" SUCCESS), ERROR_INTERNAL, "user"},
    {BYTES("\2\0\0\3\x1a\1\n" SUCCESS), ERROR_INTERNAL, "control character"},
    /* A status keeps its kind unless callers would act on it, and its text becomes harmless. */
    {BYTES("\4\0\0\x08\x08\5\x12\4a\n\xffz"), ERROR_NOT_FOUND, "a??z"},
    {BYTES("\4\0\0\x28\x08\x08\x12\x24; try again in 1 s; try again in 2 s"), ERROR_EXHAUSTED,
     ", try again in 1 s, try again in 2 s"},
    {BYTES("\4\0\0\2\x08\x0a"), ERROR_INTERNAL, ""},
    {BYTES("\4\0\0\2\x08\x0e"), ERROR_INTERNAL, ""},
    {BYTES("\4\0\0\2\x08\x10"), ERROR_INTERNAL, ""},
};

static void a_bad_answer_fails_its_call_and_no_other(void **state)
{
    AUTO(rig_close) struct rig rig = rig_open();
    for (size_t i = 0; i < COUNT_OF(bad_answers); i++) {
        Berth__V1__Process *reply;
        struct error err;
        int result = answer_with(&rig, "GetProcess", bad_answers[i].bytes, bad_answers[i].size,
                                 &reply, &err);
        assert_fails(result, err, bad_answers[i].kind, bad_answers[i].text);
        assert_ok(answer_with(&rig, "GetProcess", BYTES("\2\0\0\2\x08\7" SUCCESS), &reply, &err),
                  err);
        assert_int_equal(reply->pid, 7);
    }
}

static void unknown_fields_are_not_passed_on(void **state)
{
    AUTO(rig_close) struct rig rig = rig_open();
    Berth__V1__Process *reply;
    struct error err;
    assert_ok(
        answer_with(&rig, "GetProcess", BYTES("\2\0\0\6\x78\1\x2a\2\x78\1" SUCCESS), &reply, &err),
        err);
    ProtobufCBinaryData packed = arena_pack(&rig.arena, &reply->base);
    assert_int_equal(packed.len, 2);
    assert_memory_equal(packed.data, "\x2a\0", 2);
}

static uint32_t version_sent_for(struct rig *rig, const Berth__V1__Command *command,
                                 struct error *err)
{
    const struct guest_call_spec spec = {&berth__v1__process_service__descriptor, "Run", false,
                                         clock_now_ms() + PATIENCE_MS, -1};
    AUTO(guest_call_drop) struct guest_call *call = NULL;
    assert_ok(guest_call_open(rig->channel, &spec, &command->base, &call, err), *err);
    AUTO(wire_close) struct wire agent = wire_on(accept4(rig->listener, NULL, NULL, SOCK_CLOEXEC));
    struct wire_frame frame;
    assert_ok(wire_receive(&agent, KIB, &frame, err), *err);
    const Berth__V1__CallOpening *opening =
        wire_decode(&frame, &berth__v1__call_opening__descriptor, KIB, &rig->arena, err);

    static const char unimplemented[] = "\4\0\0\2\x08\x0c";
    assert_int_equal(write(agent.fd, BYTES(unimplemented)), sizeof(unimplemented) - 1);
    void *reply;
    assert_int_equal(guest_call_finish(call, &rig->arena, &reply, err), -1);
    return opening->version;
}

static void only_a_request_with_a_new_field_asks_for_a_new_agent(void **state)
{
    AUTO(rig_close) struct rig rig = rig_open();
    Berth__V1__Command command = BERTH__V1__COMMAND__INIT;
    command.idempotency_key = "old";
    struct error err;
    assert_int_equal(version_sent_for(&rig, &command, &err), 1);
    command.await_output = true;
    assert_int_equal(version_sent_for(&rig, &command, &err), 2);
    assert_fails(-1, err, ERROR_UNSUPPORTED, "await_output needs a sandbox that was made since");
}

/* Whatever is accepted must also be safe to encode, which the sanitizers watch. */
static void damaged_events_are_refused_or_sound(void **state)
{
    static const char sound[] = "\2\0\0\x20"
                                "\x0a\0031-0"
                                "\x12\x0f\x08\7\x12\2ls\x1a\1u\x20\1\x2a\2\x08\1"
                                "\x1a\2hi\x2a\2\x08\1\x32\0" SUCCESS;
    AUTO(rig_close) struct rig rig = rig_open();
    unsigned seed = 1;
    int accepted = 0;
    const int rounds = 2000;
    for (int round = 0; round < rounds; round++) {
        char bytes[sizeof(sound) - 1];
        memcpy(bytes, sound, sizeof(bytes));
        for (int i = 0; i < round % 4; i++)
            bytes[4 + rand_r(&seed) % 0x20] = (char)(rand_r(&seed) % 64);
        Berth__V1__ProcessEvent *event;
        struct error err;
        if (answer_with(&rig, "Attach", bytes, sizeof(bytes), &event, &err) == 0) {
            accepted++;
            assert_null(strchr(event->id, '\n'));
            assert_non_null(arena_pack(&rig.arena, &event->base).data);
        }
    }
    assert_in_range(accepted, rounds / 4, rounds * 3 / 4);
}

static void silence_ends_at_the_deadline_or_a_cancellation(void **state)
{
    AUTO(rig_close) struct rig rig = rig_open();
    void *reply;
    struct error err;
    assert_fails(guest_sync(rig.channel, clock_now_ms() + 50, &err), err, ERROR_DEADLINE, "agent");

    AUTO(drop_fd) int cancel_fd = eventfd(0, EFD_CLOEXEC);
    AUTO(guest_call_drop)
    struct guest_call *call = loopback_call(rig.channel, "Run", false, PATIENCE_MS, cancel_fd);
    assert_return_code(eventfd_write(cancel_fd, 1), 0);
    assert_fails(guest_call_finish(call, &rig.arena, &reply, &err), err, ERROR_CANCELLED,
                 "cancelled");
}

static void an_agent_that_never_reads_holds_a_sender_until_the_deadline(void **state)
{
    AUTO(rig_close) struct rig rig = rig_open();
    AUTO(guest_call_drop)
    struct guest_call *call = loopback_call(rig.channel, "WriteStdin", false, 2000, -1);
    Berth__V1__WriteStdinRequest request = BERTH__V1__WRITE_STDIN_REQUEST__INIT;
    request.data = (ProtobufCBinaryData){MIB, arena_alloc(&rig.arena, 1, MIB)};
    struct error err;
    int result = 0;
    for (int i = 0; i < 1024 && result == 0; i++)
        result = guest_call_send(call, &request.base, &err);
    assert_fails(result, err, ERROR_DEADLINE, "timed out");
}

static void breaking_a_channel_fails_its_calls_with_the_reason(void **state)
{
    AUTO(rig_close) struct rig rig = rig_open();
    AUTO(guest_call_drop)
    struct guest_call *call = loopback_call(rig.channel, "Run", false, PATIENCE_MS, -1);
    guest_channel_break(rig.channel, "the VM died");
    guest_channel_break(rig.channel, "the VM was destroyed");
    void *reply;
    struct error err;
    assert_fails(guest_call_finish(call, &rig.arena, &reply, &err), err, ERROR_UNAVAILABLE, "died");
    assert_fails(guest_await(rig.channel, CLOCK_NEVER, &err), err, ERROR_UNAVAILABLE, "died");
}

static void waiting_for_an_agent_that_never_listens_times_out(void **state)
{
    AUTO(drop_fd) int bound = loopback_bind();
    AUTO(guest_channel_drop) struct guest_channel *channel = loopback_channel(bound);
    struct error err;
    assert_fails(guest_await(channel, clock_now_ms() + 200, &err), err, ERROR_DEADLINE,
                 "timed out");
}

static void calls_to_one_vm_are_limited(void **state)
{
    AUTO(rig_close) struct rig rig = rig_open();
    struct error err;
    for (int i = 0; i < GUEST_CALLS_MAX; i++)
        assert_ok(guest_channel_admit(rig.channel, &err), err);
    assert_fails(guest_channel_admit(rig.channel, &err), err, ERROR_EXHAUSTED, "512 calls");
    guest_channel_leave(rig.channel);
    assert_ok(guest_channel_admit(rig.channel, &err), err);
    for (int i = 0; i < GUEST_CALLS_MAX; i++)
        guest_channel_leave(rig.channel);
}

static void all_vms_together_leave_the_server_room(void **state)
{
    AUTO(rig_close) struct rig rig = rig_open();
    struct guest_channel *vms[RPC_CALLS_MAX / GUEST_TUNNELS_MAX];
    for (size_t i = 0; i < COUNT_OF(vms); i++)
        vms[i] = loopback_channel(rig.listener);

    struct error err;
    for (size_t i = 0; i < GUEST_NODE_TUNNELS_MAX; i++)
        assert_ok(guest_channel_admit_tunnel(vms[i % COUNT_OF(vms)], &err), err);
    assert_fails(guest_channel_admit_tunnel(rig.channel, &err), err, ERROR_EXHAUSTED, "node");
    for (size_t i = GUEST_NODE_TUNNELS_MAX; i < GUEST_NODE_CALLS_MAX; i++)
        assert_ok(guest_channel_admit(vms[i % COUNT_OF(vms)], &err), err);
    for (int i = 0; i <= GUEST_CALLS_MAX; i++)
        assert_fails(guest_channel_admit(rig.channel, &err), err, ERROR_EXHAUSTED, "node");

    for (size_t i = 0; i < GUEST_NODE_TUNNELS_MAX; i++)
        guest_channel_leave_tunnel(vms[i % COUNT_OF(vms)]);
    for (size_t i = GUEST_NODE_TUNNELS_MAX; i < GUEST_NODE_CALLS_MAX; i++)
        guest_channel_leave(vms[i % COUNT_OF(vms)]);
    assert_ok(guest_channel_admit_tunnel(rig.channel, &err), err);
    guest_channel_leave_tunnel(rig.channel);
    for (size_t i = 0; i < COUNT_OF(vms); i++)
        guest_channel_drop(&vms[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_answer_fails_its_call_and_no_other),
        cmocka_unit_test(unknown_fields_are_not_passed_on),
        cmocka_unit_test(only_a_request_with_a_new_field_asks_for_a_new_agent),
        cmocka_unit_test(damaged_events_are_refused_or_sound),
        cmocka_unit_test(silence_ends_at_the_deadline_or_a_cancellation),
        cmocka_unit_test(an_agent_that_never_reads_holds_a_sender_until_the_deadline),
        cmocka_unit_test(breaking_a_channel_fails_its_calls_with_the_reason),
        cmocka_unit_test(waiting_for_an_agent_that_never_listens_times_out),
        cmocka_unit_test(calls_to_one_vm_are_limited),
        cmocka_unit_test(all_vms_together_leave_the_server_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
