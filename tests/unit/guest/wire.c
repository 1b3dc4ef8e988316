#include "tests/unit/unit.h"

#include <sys/socket.h>

#include "berth/v1/file.pb-c.h"
#include "lib/guestwire/wire.h"
#include "lib/sys/cleanup.h"
#include "lib/sys/clock.h"
#include "lib/sys/thread.h"

#define CHUNK_DATA 2 /* the field of a FileChunk */

static const size_t sizes[] = {0, 1, 4090, 4096, 5, 16383, 16384, 300000, 7, 1000000, 2};
static uint8_t pattern[1000000];

struct pair {
    struct wire near;
    struct wire far;
};

static struct pair pair_open(void)
{
    int fds[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds), 0);
    return (struct pair){wire_on(fds[0]), wire_on(fds[1])};
}

static void pair_close(struct pair *pair)
{
    wire_close(&pair->near);
    wire_close(&pair->far);
}

static void *send_sizes(void *wire)
{
    struct error err;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        Berth__V1__FileChunk chunk = BERTH__V1__FILE_CHUNK__INIT;
        chunk.data = (ProtobufCBinaryData){sizes[i], pattern};
        (void)wire_send(wire, WIRE_MESSAGE, &chunk.base, &err);
    }
    (void)wire_flush(wire, &err);
    return NULL;
}

static void frames_of_every_size_arrive_whole_and_in_order(void **state)
{
    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = (uint8_t)(i % 251);
    AUTO(pair_close) struct pair pair = pair_open();
    struct error err;
    pthread_t sender;
    assert_ok(thread_start(send_sizes, &pair.far, &sender, &err), err);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        AUTO(arena_free) struct arena arena = {0};
        struct wire_frame frame;
        assert_ok(wire_receive(&pair.near, MIB, &frame, &err), err);
        const Berth__V1__FileChunk *chunk =
            wire_decode(&frame, &berth__v1__file_chunk__descriptor, MIB, &arena, &err);
        assert_non_null(chunk);
        assert_int_equal(chunk->data.len, sizes[i]);
        assert_memory_equal(chunk->data.data, pattern, sizes[i]);

        ProtobufCBinaryData borrowed = {0};
        assert_int_equal(wire_borrow_bytes(&frame, CHUNK_DATA, &borrowed), sizes[i] > 0);
        assert_int_equal(borrowed.len, sizes[i]);
        assert_memory_equal(borrowed.data, pattern, sizes[i]);
    }
    pthread_join(sender, NULL);
    assert_false(wire_has_input(&pair.near));
}

/* Agents in stored snapshots speak these very bytes. */
static void the_framing_never_changes(void **state)
{
    AUTO(pair_close) struct pair pair = pair_open();
    struct error err;
    Berth__V1__FileChunk chunk = BERTH__V1__FILE_CHUNK__INIT;
    chunk.data = (ProtobufCBinaryData){2, (uint8_t *)"hi"};
    assert_ok(wire_send(&pair.near, WIRE_MESSAGE, &chunk.base, &err), err);
    assert_ok(wire_send(&pair.near, WIRE_END, NULL, &err), err);
    assert_ok(wire_flush(&pair.near, &err), err);

    const uint8_t expected[] = {2, 0, 0, 4, 0x12, 2, 'h', 'i', 3, 0, 0, 0};
    uint8_t sent[sizeof(expected) + 1];
    assert_int_equal(read(pair.far.fd, sent, sizeof(sent)), sizeof(expected));
    assert_memory_equal(sent, expected, sizeof(expected));
}

static void a_frame_may_come_a_byte_at_a_time(void **state)
{
    AUTO(pair_close) struct pair pair = pair_open();
    const char bytes[] = "\4\0\0\3abc";
    struct wire_frame frame;
    struct error err;
    for (size_t i = 0; i < sizeof(bytes) - 1; i++) {
        pair.near.deadline_ms = clock_now_ms() + 2;
        assert_fails(wire_receive(&pair.near, 3, &frame, &err), err, ERROR_DEADLINE, "timed out");
        assert_int_equal(write(pair.far.fd, &bytes[i], 1), 1);
    }
    pair.near.deadline_ms = CLOCK_NEVER;
    assert_ok(wire_receive(&pair.near, 3, &frame, &err), err);
    assert_true(frame.type == WIRE_STATUS && frame.size == 3);
    assert_memory_equal(frame.data, "abc", 3);
}

static void a_small_frame_cannot_take_much_memory(void **state)
{
    uint8_t empty_files[2000];
    for (size_t i = 0; i < sizeof(empty_files); i++)
        empty_files[i] = i % 2 ? 0 : 0x0a;
    struct wire_frame frame = {WIRE_MESSAGE, empty_files, sizeof(empty_files)};
    const ProtobufCMessageDescriptor *type = &berth__v1__list_files_response__descriptor;
    AUTO(arena_free) struct arena arena = {0};
    struct error err;
    assert_non_null(wire_decode(&frame, type, MIB, &arena, &err));
    assert_null(wire_decode(&frame, type, 4 * sizeof(empty_files), &arena, &err));
}

static void only_a_lone_whole_field_is_borrowed(void **state)
{
    static const char *const others[] = {
        "\x0a\x01z",          /* another field */
        "\x12\x02z",          /* cut short */
        "\x12\x01z\x12\x01y", /* given twice, where the last counts */
        "\x12",               /* no length */
        "\x12\x81\x81\x81\x81\x81\x81\x81\x81\x81\x81\x01",
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct wire_frame frame = {WIRE_MESSAGE, (const uint8_t *)others[i], strlen(others[i])};
        ProtobufCBinaryData borrowed;
        assert_false(wire_borrow_bytes(&frame, CHUNK_DATA, &borrowed));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_of_every_size_arrive_whole_and_in_order),
        cmocka_unit_test(the_framing_never_changes),
        cmocka_unit_test(a_frame_may_come_a_byte_at_a_time),
        cmocka_unit_test(a_small_frame_cannot_take_much_memory),
        cmocka_unit_test(only_a_lone_whole_field_is_borrowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
